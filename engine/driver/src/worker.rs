//! The one thread that the driver adds to a program. It waits for kernels, so that their launches need not.

use std::collections::VecDeque;
use std::io;

use crate::lock::Lock;
use crate::os;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Worker {
    started: Lock<bool>,
    jobs: Lock<VecDeque<Job>>,
}

impl Worker {
    pub fn start(&'static self) -> io::Result<()> {
        let mut started = self.started.lock();
        if !*started {
            let thread = std::thread::Builder::new().name("lanescope-gpu".into());
            // The program's signals are meant for its own threads.
            os::with_signals_blocked(|| thread.spawn(|| self.work()))?;
            *started = true;
        }
        Ok(())
    }

    /// Jobs run one at a time, in order, once the worker has been started.
    pub fn submit(&self, job: impl FnOnce() + Send + 'static) {
        self.jobs.lock().push_back(Box::new(job));
        self.jobs.notify();
    }

    fn work(&self) {
        loop {
            let job = self.jobs.lock_when(|jobs| !jobs.is_empty()).pop_front();
            job.into_iter().for_each(|job| job());
        }
    }
}
