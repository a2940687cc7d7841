//! The rules for `poll` and for signals.

use crate::model::bounds::{Bounds, Sure};
use crate::model::state::LastLook;
use crate::model::world::World;
use crate::source::Source;
use crate::{Place, Rule, Wanted};
use nix::libc::{POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLRDNORM};
use player::Detail;
use steps::Action;
use steps::abi::flag;

impl World<'_> {
    /// Whether the ring has woken its readers since the last look, and this look.
    fn has_woken(
        &self,
        ring: usize,
        last: LastLook,
        written: Option<[u64; 2]>,
    ) -> (Sure, LastLook) {
        let state = &self.rings[ring];
        let (owner, samples) = (&self.events[state.owner], self.samples_due(ring, state.owner));
        let look = LastLook { written, samples };
        let is_special = state.writers.iter().any(|e| self.events[*e].source == Source::Other);
        let (Some([earliest, then]), Some([now, latest]), false) =
            (last.written, written, is_special || state.is_loose)
        else {
            return (Sure::Maybe, look);
        };
        let every = |e: &usize| {
            if self.events[*e].has(flag::WATERMARK) {
                0
            } else {
                u64::from(self.events[*e].attr().wakeup)
            }
        };
        let is_lossless = !state.may_have_lost
            && !state.was_paused
            && latest + owner.longest_record() < state.size;
        let has_enough_samples = match every(&state.owner) {
            each @ 1.. if state.writers.len() == 1 && is_lossless => {
                samples.least / each > last.samples.most / each
            }
            _ => false,
        };
        let may_have_enough = |e: &usize| {
            every(e) != 0
                && (state.writers.len() > 1
                    || samples.most / every(e) > last.samples.least / every(e)
                    || !is_lossless)
        };
        let has_woken = if now.saturating_sub(then) > state.watermark || has_enough_samples {
            Sure::Yes
        } else if latest == earliest
            || latest < state.watermark && !state.writers.iter().any(may_have_enough)
        {
            Sure::No
        } else {
            Sure::Maybe
        };
        (has_woken, look)
    }

    pub fn check_poll(&mut self) {
        let (Action::Poll { event: name, events, .. }, Detail::Polled { revents, written }) =
            (*self.action(), self.outcome().detail)
        else {
            return;
        };
        let Some(e) = self.find(name) else { return };
        let (event, readable) = (&self.events[e], events & (POLLIN | POLLRDNORM));
        let (mask, bits) = match event.ring {
            _ if self.held(name).is_none() => (POLLNVAL, POLLNVAL),
            _ if event.instances.is_empty() => (POLLHUP, POLLHUP),
            _ if event.has_failed == Sure::Yes => (POLLERR | POLLHUP, POLLERR),
            // Nothing says what an event without a ring gives.
            None => return,
            Some(ring) if event.has_failed == Sure::Maybe => {
                self.rings[ring].last_poll.written = None;
                return;
            }
            Some(ring) => {
                let (has_woken, look) = self.has_woken(ring, self.rings[ring].last_poll, written);
                self.rings[ring].last_poll = look;
                match has_woken {
                    Sure::Yes => (POLLHUP | POLLERR | readable, readable),
                    Sure::Maybe => (POLLHUP | POLLERR, 0),
                    Sure::No => (POLLHUP | POLLERR | readable, 0),
                }
            }
        };
        let wanted = Wanted::Bits { mask: mask as u64, bits: bits as u64 };
        self.expect(Rule::Poll, e, "revents", Place::Revents, revents as u64, wanted);
    }

    pub fn check_signals(&mut self) {
        let (Action::Signals { event: name }, Detail::Signalled { signals, written }) =
            (*self.action(), self.outcome().detail)
        else {
            return;
        };
        let (Some(e), task) = (self.find(name), self.actor()) else { return };
        let event = self.events[e].clone();
        if event.attr().sig_data == u64::from(name.0) + 1 {
            let mut traps = std::mem::take(&mut self.events[e].traps[task.index()]);
            if self.machine.defers_irq_work {
                // Older kernels trap from an irq_work too, so these may come before the next look.
                traps.least = 0;
                self.events[e].traps[task.index()] = traps;
            }
            self.expect(
                Rule::Signals,
                e,
                "number of SIGTRAPs",
                Place::Traps,
                signals.traps.into(),
                traps.into(),
            );
        }
        let Some(mut listener) = event.listener.filter(|listener| listener.task == task) else {
            return;
        };
        let overflows = self.overflows(e);
        // An overflow may send one signal for itself and one for the ring. One that was due earlier
        // may be sent with each child's exit.
        let spare = u64::from(event.history.tasks.count_ones()) + 1;
        let is_countable = !event.has_side_band()
            && event.bpf.is_none()
            && !self.may_be_throttled(e)
            && !self.machine.defers_irq_work;
        let most = if is_countable {
            overflows.less(listener.overflows.least).most.saturating_mul(2).saturating_add(spare)
        } else {
            u64::MAX
        };
        let mut wakeups =
            Bounds::at_most(if listener.overflows == Bounds::ANY { u64::MAX } else { most });
        if let Some(ring) = event
            .ring
            .filter(|ring| Some(*ring) == listener.ring && self.rings[*ring].writers == [e])
        {
            let (has_woken, look) = self.has_woken(ring, listener.last_look, written);
            (wakeups.least, listener.last_look) = ((has_woken == Sure::Yes).into(), look);
        }
        let mut hangups = std::mem::take(&mut listener.hangups);
        // Only an interrupt that the CPU sends itself is sure to come at once.
        if self.machine.defers_irq_work
            || event.has(flag::PINNED) && event.needs_hardware
            || self.machine.cpus.len() > 1 && !event.is_of_a_task()
        {
            (wakeups.least, hangups.least) = (0, 0);
        }
        if event.is_uncertain || self.machine.defers_irq_work {
            hangups.most = u64::MAX;
        }
        listener.overflows =
            if listener.overflows == Bounds::ANY { Bounds::ANY } else { overflows };
        self.events[e].listener = Some(listener);
        let seen = u64::from(signals.input + signals.hangups);
        self.expect(
            Rule::Signals,
            e,
            "number of signals",
            Place::WakeupSignals,
            seen,
            wakeups.into(),
        );
        self.expect(
            Rule::Signals,
            e,
            "number of signals with POLL_HUP",
            Place::HangupSignals,
            signals.hangups.into(),
            hangups.into(),
        );
    }
}
