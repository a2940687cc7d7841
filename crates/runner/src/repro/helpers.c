/* Ends the program if it cannot get as far as the test. */
static long need(long result, const char *what)
{
	if (result < 0) {
		perror(what);
		exit(2);
	}
	return result;
}

static int pmu_type(const char *path)
{
	FILE *file = fopen(path, "r");
	int type;

	need(file && fscanf(file, "%d", &type) == 1 ? 0 : -1, path);
	fclose(file);
	return type;
}

static void need_sysctl(const char *path, long wanted)
{
	FILE *file = fopen(path, "r");
	long value;

	if (!file || fscanf(file, "%ld", &value) != 1 || value != wanted) {
		fprintf(stderr, "%s must be %ld\n", path, wanted);
		exit(2);
	}
}

static void pin_to(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	need(sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");
}

static void become_nobody(void)
{
	if (getuid() == 0)
		need(setgid(65534) ? -1 : setuid(65534), "becoming nobody");
}

static struct perf_event_mmap_page *ring;

static long map_ring(int fd, long data_pages)
{
	ring = mmap(NULL, (1 + data_pages) * getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return ring == MAP_FAILED ? -1 : 0;
}

static void spin(long turns)
{
	for (volatile long turn = 0; turn < turns; turn++)
		;
}

static void fault(long pages)
{
	volatile char *memory = mmap(NULL, pages * getpagesize(), PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long page = 0; page < pages; page++)
		memory[page * getpagesize()] = 1;
}

static int judge_answer(long result, int right_errno)
{
	int seen = result < 0 ? errno : 0;

	printf("saw:   %s\n", strerror(seen));
	printf("right: %s\n", strerror(right_errno));
	return seen != right_errno;
}

static int judge_poll(int fd, short events, int millis, short right)
{
	struct pollfd request = { .fd = fd, .events = events };

	need(poll(&request, 1, millis), "poll");
	printf("saw:   revents %#x\nright: revents %#x\n", request.revents, right);
	return request.revents != right;
}

static int judge_file(const char *folder, const char *path, const char *right)
{
	FILE *file = fopen(path, "r");
	char seen[256] = "absent";

	need(access(folder, R_OK), folder);
	if (file && fgets(seen, sizeof(seen), file))
		seen[strcspn(seen, "\n")] = 0;
	printf("saw:   %s\nright: %s\n", seen, right);
	return strcmp(seen, right) != 0;
}

/* The words of the next sample. It does `work` until one comes, and gives NULL after ten seconds. */
static __u64 *next_sample(void (*work)(long))
{
	static __u64 next;
	time_t deadline = time(NULL) + 10;

	while (time(NULL) < deadline) {
		struct perf_event_header *header = (void *)((char *)ring + getpagesize() + next);

		if (next == __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE)) {
			work(10000);
			continue;
		}
		next += header->size;
		if (header->type == PERF_RECORD_SAMPLE)
			return (__u64 *)(header + 1);
	}
	return NULL;
}

/* The period is word `place` of each sample. */
static int judge_periods(int wanted, int place, __u64 least, __u64 most)
{
	int samples = 0, wrong = 0;
	__u64 *words;

	for (; samples < wanted && (words = next_sample(spin)); samples++)
		if ((words[place] < least || words[place] > most) && !wrong++)
			printf("saw:   a period of %#llx\n", (unsigned long long)words[place]);
	printf("saw:   %d samples, %d of them with a wrong period\n", samples, wrong);
	printf("right: samples, with periods from %#llx to %#llx\n", (unsigned long long)least, (unsigned long long)most);
	return !samples || wrong;
}

/* Nearly every instruction is a load that misses the caches. */
static void miss_caches(long turns)
{
	static long word;

	for (long turn = 0; turn < turns; turn++)
		asm volatile("jmp 1f; 1: .rept 29; mov (%0), %%rax; .endr; clflush (%0); mfence" :: "S"(&word) : "rax");
}

/* The raw data starts in word `place` of each sample, after its size. */
static int judge_raw_bits(int wanted, int place, int offset, __u64 mask, int right)
{
	int samples = 0, with_bits = 0;
	__u64 *words, word;

	for (; samples < wanted && (words = next_sample(miss_caches)); samples++) {
		memcpy(&word, (char *)(words + place) + sizeof(__u32) + offset, sizeof(word));
		with_bits += (word & mask) != 0;
	}
	need(samples ? 0 : -1, "waiting for samples");
	printf("saw:   %d of %d samples with a bit of %#llx\n", with_bits, samples, (unsigned long long)mask);
	printf("right: %s\n", right ? "some" : "none");
	return !!with_bits != right;
}
