//! Takes the place of the modules that need Linux. `dap` and `init` work, and whatever would run a program is refused.

fn refuse<T>(what: &str) -> Result<T, String> {
    Err(format!("{what} is not supported on {}; run Lanescope on Linux, as in WSL 2", std::env::consts::OS))
}

pub mod demo {
    use std::path::Path;

    pub fn demo(_: &Path, _: Option<&Path>) -> Result<(), String> {
        super::refuse("`demo`")
    }
}

pub mod doctor {
    use std::process::ExitCode;

    pub fn doctor(_: &crate::cli::DoctorArgs) -> Result<ExitCode, String> {
        super::refuse("`doctor`")
    }

    pub fn play_patient() -> Result<(), String> {
        super::refuse("`doctor`")
    }
}

pub mod listen {
    use std::path::Path;

    pub fn listen(_: &crate::transport::Address, _: Option<&Path>) -> Result<(), String> {
        super::refuse("`--listen`")
    }
}

pub mod mpi {
    use std::ffi::OsString;
    use std::path::Path;
    use std::process::ExitCode;

    pub async fn debug(_: &mut crate::relay::Client) -> Result<(), String> {
        super::refuse("MPI")
    }

    pub fn wrap(_: Option<String>, _: &[OsString], _: Option<&Path>) -> Result<ExitCode, String> {
        super::refuse("MPI")
    }

    pub fn pipe_to(_: &str) -> Result<(), String> {
        super::refuse("MPI")
    }
}

pub mod run {
    use std::process::ExitCode;

    pub fn run(_: &crate::cli::RunArgs) -> Result<ExitCode, String> {
        super::refuse("`run`")
    }
}

/// As much as the standard library can do. With no program to guard, processes need no ties.
pub mod os {
    use std::fs::Metadata;
    use std::io;
    use std::path::Path;
    use std::process::Command;
    use std::time::Duration;

    pub fn in_own_session(command: &mut Command) -> &mut Command {
        command
    }

    pub fn tied_to_this_thread(command: &mut Command) -> &mut Command {
        command
    }

    pub fn split() -> io::Result<Option<u8>> {
        Ok(None)
    }

    pub struct Interrupts;

    impl Interrupts {
        pub async fn recv(&mut self) -> Option<()> {
            tokio::signal::ctrl_c().await.ok()
        }
    }

    pub fn interrupts() -> io::Result<Interrupts> {
        Ok(Interrupts)
    }

    pub fn asked_to_end() -> io::Result<impl Future<Output = ()>> {
        Ok(std::future::pending())
    }

    pub fn ask_this_process_to_end() {
        std::process::exit(1);
    }

    pub fn exit_at_once(status: i32) -> ! {
        std::process::exit(status);
    }

    pub fn raw_stdout() -> io::Result<io::Stdout> {
        Ok(io::stdout())
    }

    pub fn is_executable(path: &Path) -> bool {
        path.is_file()
    }

    pub fn permission_bits(_: &Metadata) -> u32 {
        0o700
    }

    pub fn change_time(metadata: &Metadata) -> Duration {
        metadata.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok()).unwrap_or_default()
    }
}
