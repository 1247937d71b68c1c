//! One call's work: whether it may fan out over threads, and whether it has been told to stop.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::{Error, Result, pool};

const POLL_INTERVAL: Duration = Duration::from_millis(40);

struct Poll {
    should_stop: Box<dyn FnMut() -> bool>,
    /// Set at the first check, so that a short call never reads the clock twice.
    last: Option<Instant>,
}

thread_local! {
    static POLL: Cell<Option<Poll>> = const { Cell::new(None) };
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Runs `work`, calling `should_stop` on this thread some 25 times a second while a query inside
/// it is busy. Once that returns true the query fails with [`Error::Interrupted`].
pub fn interruptible<R>(
    should_stop: impl FnMut() -> bool + 'static,
    work: impl FnOnce() -> R,
) -> R {
    struct Restore(Option<Poll>);
    impl Drop for Restore {
        fn drop(&mut self) {
            POLL.set(self.0.take());
        }
    }
    let _outer =
        Restore(POLL.replace(Some(Poll { should_stop: Box::new(should_stop), last: None })));
    work()
}

/// Runs `work`, whose jobs fail with [`Error::TooLarge`] once the deadline has passed.
pub(crate) fn until<R>(deadline: Instant, work: impl FnOnce() -> R) -> R {
    struct Restore(Option<Instant>);
    impl Drop for Restore {
        fn drop(&mut self) {
            DEADLINE.set(self.0);
        }
    }
    let _outer = Restore(DEADLINE.replace(Some(deadline)));
    work()
}

/// Whether this thread has a callback that is due and asks to stop.
fn poll() -> bool {
    // Taken out while it runs: the callback may itself start a query.
    let Some(mut poll) = POLL.take() else { return false };
    let now = Instant::now();
    let due = now - *poll.last.get_or_insert(now) >= POLL_INTERVAL;
    let stop = due && (poll.should_stop)();
    if due {
        poll.last = Some(Instant::now());
    }
    POLL.set(Some(poll));
    stop
}

/// A handle that long loops check and parallel loops go through.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    stopped: &'a AtomicBool,
    in_pool: bool,
    deadline: Option<Instant>,
}

impl Job<'_> {
    /// Starts a job on the calling thread.
    pub fn run<R>(work: impl FnOnce(Job) -> R) -> R {
        work(Job { stopped: &AtomicBool::new(false), in_pool: false, deadline: DEADLINE.get() })
    }

    /// Fails once the caller has asked to stop, or the time is up.
    pub fn check(self) -> Result<()> {
        if poll() {
            self.stopped.store(true, Relaxed);
        }
        if self.stopped.load(Relaxed) {
            return Err(Error::Interrupted);
        }
        if self.seconds_left() > 0.0 {
            Ok(())
        } else {
            Err(Error::TooLarge("the time limit has passed".into()))
        }
    }

    /// The time until the deadline, if there is one.
    pub fn seconds_left(self) -> f64 {
        let left =
            |deadline: Instant| deadline.saturating_duration_since(Instant::now()).as_secs_f64();
        self.deadline.map_or(f64::INFINITY, left)
    }

    /// [`check`](Self::check) for a loop of very short turns.
    #[inline]
    pub fn check_at(self, turn: usize) -> Result<()> {
        if turn % 4096 == 4095 { self.check() } else { Ok(()) }
    }

    /// Whether [`map`](Self::map) runs on several threads.
    pub fn is_parallel(self) -> bool {
        self.in_pool
    }

    /// Moves `work` into the thread pool if it is `worthwhile`. The calling thread stays behind
    /// to poll, since only it can see a signal.
    pub fn parallel_if<R: Send>(self, worthwhile: bool, work: impl FnOnce(Job) -> R + Send) -> R {
        let Some(pool) = (worthwhile && !self.in_pool).then(pool::pool).flatten() else {
            return work(self);
        };
        if pool.current_thread_index().is_some() {
            return work(Job { in_pool: true, ..self });
        }
        let (sender, receiver) = mpsc::channel();
        let result = pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(work(Job { in_pool: true, ..self }))));
            loop {
                match receiver.recv_timeout(POLL_INTERVAL / 2) {
                    Err(RecvTimeoutError::Timeout) => drop(self.check()),
                    finished => break finished,
                }
            }
        });
        result.expect("the scope passes on a panic of its task")
    }

    /// Runs `piece` on a few ranges that make up `0..count`, in the thread pool if there are several.
    ///
    /// Each has at least `least` items, and a result of `entries` numbers. The cut ignores the
    /// threads, so that sums over the pieces do too. The error is that of the first to fail.
    pub fn pieces<R: Send>(
        self,
        count: usize,
        least: usize,
        entries: usize,
        piece: impl Fn(std::ops::Range<usize>, Job) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        const MOST_PIECES: usize = 32;
        const MOST_ENTRIES: usize = 1 << 25;
        let pieces =
            (count / least.max(1)).min(MOST_ENTRIES / entries.max(1)).clamp(1, MOST_PIECES);
        let each = |job: Job| {
            job.map(pieces, |at| {
                Ok::<_, Error>(piece(count * at / pieces..count * (at + 1) / pieces, job))
            })
        };
        self.parallel_if(pieces > 1, each)?.into_iter().collect()
    }

    /// `item(0), item(1), ...` in that order, whichever threads compute them.
    pub fn map<R: Send, E: Send>(
        self,
        count: usize,
        item: impl Fn(usize) -> Result<R, E> + Sync,
    ) -> Result<Vec<R>, E> {
        if self.in_pool && count > 1 {
            (0..count).into_par_iter().with_max_len(1).map(&item).collect()
        } else {
            (0..count).map(item).collect()
        }
    }
}
