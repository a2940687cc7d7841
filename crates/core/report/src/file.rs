//! Reads the files that users bring, and writes files whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// The largest report or expectations file that is read, in bytes.
pub const SIZE_LIMIT: u64 = 32 << 20;

/// A file that cannot be used, and why.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct InputError {
    path: PathBuf,
    cause: String,
}

impl InputError {
    /// The error for the file at `path`.
    pub fn new(path: &Path, cause: impl ToString) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string() }
    }
}

/// The text of a UTF-8 file, without its byte-order mark.
pub fn read(path: &Path) -> Result<String, InputError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(SIZE_LIMIT + 1).read_to_end(&mut bytes))
        .map_err(|error| InputError::new(path, error))?;
    if bytes.len() as u64 > SIZE_LIMIT {
        return Err(InputError::new(
            path,
            format!("larger than the limit of {} MiB", SIZE_LIMIT >> 20),
        ));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        InputError::new(path, format!("not UTF-8 text: {}", error.utf8_error()))
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// A file to be written later. Creating it early reports a bad path before any work is done.
#[derive(Debug)]
pub struct Output(Destination);

#[derive(Debug)]
enum Destination {
    /// Renamed into place, so a reader sees the old file or the new one.
    Replace(PathBuf),
    /// A pipe, a device or someone's open file, which renaming would destroy.
    Stream(File),
}

fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    let directory =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let as_the_umask_allows = Permissions::from_mode(0o666);
    // The draft's own name would only confuse the message.
    tempfile::Builder::new()
        .permissions(as_the_umask_allows)
        .tempfile_in(directory)
        .map_err(|error| error.kind().into())
}

/// Whether `path` leads through a link in procfs, as `/dev/stdout` and `/dev/fd/3` do.
fn names_a_descriptor(path: &Path) -> bool {
    /// As many as the kernel follows.
    const MOST_LINKS: usize = 40;
    let directory_of = |link: &Path| fs::canonicalize(Path::new(".").join(link).parent()?).ok();
    let next = |link: &PathBuf| Some(directory_of(link)?.join(fs::read_link(link).ok()?));
    let mut hops = std::iter::successors(Some(path.to_owned()), next).take(MOST_LINKS);
    hops.any(|hop| directory_of(&hop).is_some_and(|directory| directory.starts_with("/proc")))
}

/// Fails if writing `output` would destroy one of `inputs`.
pub fn ensure_apart<'a>(
    output: &Path,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> io::Result<()> {
    let identity = |path: &Path| {
        fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()))
    };
    match identity(output) {
        Some(file) if inputs.into_iter().any(|input| identity(input) == Some(file)) => {
            Err(io::Error::other("it is also an input"))
        }
        _ => Ok(()),
    }
}

/// Fails if two outputs are one file, however they are spelt.
pub fn ensure_distinct<'a>(
    outputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<(), InputError> {
    let mut seen = Vec::new();
    for path in outputs.into_iter().filter(|path| path.is_file() || !path.exists()) {
        let folder = fs::canonicalize(Path::new(".").join(path).parent().unwrap_or(path))
            .unwrap_or_default();
        let real =
            fs::canonicalize(path).unwrap_or(folder.join(path.file_name().unwrap_or_default()));
        if seen.contains(&real) {
            return Err(InputError::new(path, "two options name one file"));
        }
        seen.push(real);
    }
    Ok(())
}

impl Output {
    /// The regular file that will be replaced, unless this is a stream.
    pub fn replaced_file(&self) -> Option<&Path> {
        if let Destination::Replace(path) = &self.0 { Some(path) } else { None }
    }

    /// The stream that will be added to, unless this is a regular file.
    pub fn stream(&self) -> Option<&File> {
        if let Destination::Stream(stream) = &self.0 { Some(stream) } else { None }
    }

    /// Checks that `path` can be written.
    pub fn create(path: &Path) -> io::Result<Self> {
        if let Ok(metadata) = fs::metadata(path) {
            // Renaming asks only the directory, and would replace a file that its owner has made
            // read-only.
            let existing = File::options().append(true).open(path)?;
            if !metadata.is_file() || names_a_descriptor(path) {
                return Ok(Self(Destination::Stream(existing)));
            }
        }
        let through_links = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        draft_beside(&through_links)?;
        Ok(Self(Destination::Replace(through_links)))
    }

    /// Writes the whole contents.
    pub fn write(self, contents: &[u8]) -> io::Result<()> {
        match self.0 {
            Destination::Stream(mut stream) => stream.write_all(contents),
            Destination::Replace(path) => {
                let mut draft = draft_beside(&path)?;
                draft.write_all(contents)?;
                if let Ok(old) = fs::metadata(&path) {
                    draft.as_file().set_permissions(old.permissions())?;
                }
                draft.persist(path)?;
                Ok(())
            }
        }
    }
}

/// What is saved of a run while it goes on. Only a run that never ends leaves it behind.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Partial {
    pub file: File,
    pub path: PathBuf,
}

impl Partial {
    /// Creates `REPORT.partial`, or `REPORT.partial.N` beside what earlier runs have left.
    pub fn beside(report: &Path) -> io::Result<Self> {
        let mut earlier = 0;
        loop {
            let mut name = report.as_os_str().to_owned();
            name.push(if earlier == 0 { ".partial".into() } else { format!(".partial.{earlier}") });
            match File::create_new(&name) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => earlier += 1,
                created => return Ok(Self { file: created?, path: name.into() }),
            }
        }
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Writes a line to standard error. Unlike `eprintln!` it does not panic when the reader has gone.
#[macro_export]
macro_rules! note {
    ($($format:tt)*) => {{
        let _ = std::io::Write::write_all(&mut std::io::stderr(), (format!($($format)*) + "\n").as_bytes());
    }};
}

/// The files of `--repro` and `--save`.
#[allow(missing_docs)]
pub struct ReproducerFiles {
    pub c: Option<Output>,
    pub saved: Option<Output>,
}

impl ReproducerFiles {
    /// Whether either was asked for.
    pub fn are_wanted(&self) -> bool {
        self.c.is_some() || self.saved.is_some()
    }

    /// Writes them. The saved program is written even if there can be no C.
    pub fn write(self, made: Result<os::trace::Reproducer, String>) -> Result<(), String> {
        let (made, failed) = (made?, |error| format!("cannot write the reproducer: {error}"));
        if let Some(output) = self.saved {
            output.write(made.saved.as_bytes()).map_err(failed)?;
        }
        self.c.map_or(Ok(()), |output| output.write(made.c?.as_bytes()).map_err(failed))
    }
}

/// Writes to standard output. A reader that has gone away, such as `head`, is no error.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
