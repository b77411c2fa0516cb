//! A system with no back ends. A session answers its client, and refuses every way to a program.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::task::{Wake, Waker};

use lanescope_target::{Device, Host, Image, ProgramFacts, Vendor};

use crate::{Error, Options, Result};

pub const VENDORS: &[&dyn Vendor] = &[];

fn refuse<T>() -> Result<T> {
    let system = std::env::consts::OS;
    Err(Error::Refused(format!("debugging on {system} is not supported; run Lanescope on Linux, as in WSL 2")))
}

pub fn ensure_supported() -> Result<()> {
    refuse()
}

pub fn inspect_program(_: &Path) -> Result<ProgramFacts> {
    refuse()
}

pub fn launch(_: &Launch, _: &Options, _: Waker) -> Result<Box<dyn Host>> {
    refuse()
}

pub fn attach(_: u32, _: &Options, _: Waker) -> Result<Box<dyn Host>> {
    refuse()
}

pub fn open_core(_: &Path, _: Option<&Path>) -> Result<Option<Box<dyn Host>>> {
    refuse()
}

pub fn start_builtin(_: &Options, _: Waker) -> Result<(Builtin, Box<dyn Device + Send>)> {
    refuse()
}

pub fn run_launcher(_: &Path) -> Result<Infallible> {
    refuse()
}

pub fn is_wrapper(_: &str) -> bool {
    false
}

pub fn mapped_images(_: u32) -> Vec<Image> {
    Vec::new()
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    pub env: Vec<(OsString, OsString)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalAction {
    Stop,
    Pass,
    Ignore,
}

pub enum Terminal {}

impl Terminal {
    pub fn listen(_: Launch, _: Waker) -> Result<Self> {
        refuse()
    }

    pub fn address(&self) -> &Path {
        match *self {}
    }

    pub fn try_accept(&self, _: &Options) -> Result<Option<Box<dyn Host>>> {
        match *self {}
    }
}

pub enum Builtin {}

impl Builtin {
    pub fn environment(&self, _: impl Fn(&str) -> Option<OsString>) -> Vec<(OsString, Option<OsString>)> {
        match *self {}
    }

    pub fn library_folder(&self) -> &Path {
        match *self {}
    }
}

/// Where the session's thread sleeps. A ring is kept until the next wait.
pub struct Doorbell(Arc<Bell>, Receiver<()>);

struct Bell(SyncSender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.try_send(());
    }
}

impl Doorbell {
    pub fn new() -> io::Result<Self> {
        let (bell, rings) = sync_channel(1);
        Ok(Self(Arc::new(Bell(bell)), rings))
    }

    pub fn waker(&self) -> Waker {
        self.0.clone().into()
    }

    pub fn wait(&self) {
        let _ = self.1.recv();
    }
}
