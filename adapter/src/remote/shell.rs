//! One login on another machine: a `sh` that runs what we type, takes files, and at last becomes the server.
//!
//! The remote command is the bare word `sh`, so the user's login shell sees no quoting. That `sh` reads ahead, so
//! whatever is not for it is sent only after it has said that it has the whole command.

use std::path::Path;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::task::JoinHandle;

use super::Remote;
use crate::os;
use crate::relay::Link;

const MARK: &str = "lanescope-status ";
const MAX_ANSWER_BYTES: u64 = 4 << 20;
const MAX_KEPT_ERROR_BYTES: usize = 2048;
/// A shared connection or a proxy can keep ssh's standard error open after ssh has ended.
const LAST_WORDS: std::time::Duration = std::time::Duration::from_secs(1);

pub fn quote(text: impl AsRef<Path>) -> String {
    format!("'{}'", text.as_ref().to_string_lossy().replace('\'', r"'\''"))
}

pub struct Shell {
    pub ssh: Ssh,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

/// The process, which is killed when this is dropped.
pub struct Ssh {
    pub host: String,
    errors: JoinHandle<String>,
    _process: Child,
}

impl Shell {
    pub async fn open(remote: &Remote) -> Result<Self, String> {
        let mut command = std::process::Command::new("ssh");
        command.arg("-T").args(remote.ssh_arguments()).arg("sh");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        os::tied_to_this_thread(os::in_own_session(&mut command));
        let process = tokio::process::Command::from(command).kill_on_drop(true).spawn();
        let mut process = process.map_err(|error| format!("cannot run `ssh`: {error}; install OpenSSH's client"))?;
        let streams = process.stdin.take().zip(process.stdout.take()).zip(process.stderr.take());
        let ((input, output), errors) = streams.expect("all three are pipes");
        let ssh = Ssh { host: remote.host.clone(), errors: tokio::spawn(last_words(errors)), _process: process };
        let mut shell = Self { ssh, input, output: BufReader::new(output) };
        // This also reads past whatever the login scripts print.
        let greeting = tokio::time::timeout(remote.timeout + LAST_WORDS, shell.run(":")).await;
        let stuck = |_| format!("the login at {0} hangs; see whether `ssh {0} true` asks for anything", remote.host);
        greeting.map_err(stuck)?.map(|_| shell)
    }

    /// Returns what the script printed, also on standard error, as an `Err` within if it failed.
    pub async fn run(&mut self, script: &str) -> Result<Result<String, String>, String> {
        self.type_in(&format!("{{ {script}\n}} 2>&1 </dev/null; printf '\\n{MARK}%s\\n' $?\n")).await?;
        self.answer().await
    }

    /// As [`Self::run`], where a failure is one to `action`.
    pub async fn demand(&mut self, action: &str, script: &str) -> Result<String, String> {
        self.run(script).await?.map_err(|why| format!("cannot {action} on {}: {why}", self.ssh.host))
    }

    /// Replaces `to` at once or not at all. `finish` is run on the new file, which it finds in `$part`.
    pub async fn send_file(&mut self, from: &Path, to: &Path, finish: &str) -> Result<(), String> {
        let unreadable = |error| format!("cannot read {}: {error}", from.display());
        let file = tokio::fs::File::open(from).await.map_err(unreadable)?;
        let size = file.metadata().await.map_err(unreadable)?.len();
        let (folder, target) = (quote(to.parent().unwrap_or(to)), quote(to));
        // After a failure the rest of the file would be read as commands, so the shell has to end.
        let script = format!(
            "{{ printf '{MARK}0\\n'; part={target}.part$$; mkdir -p {folder} && head -c {size} >\"$part\" && \
             [ $(wc -c <\"$part\") -eq {size} ] && {finish} && mv -fT \"$part\" {target} || \
             {{ rm -f \"$part\"; exit 1; }}; printf '{MARK}0\\n'; }}\n"
        );
        let copy = async {
            self.type_in(&script).await?;
            drop(self.answer().await?);
            match tokio::io::copy_buf(&mut BufReader::with_capacity(1 << 20, file.take(size)), &mut self.input).await {
                Ok(sent) if sent == size => self.answer().await.map(drop),
                Ok(_) => Err("it changed meanwhile; start again when it is built".to_owned()),
                Err(_) => Err(self.ssh.failure().await),
            }
        };
        copy.await.map_err(|why| format!("cannot copy {} to {}: {why}", from.display(), to.display()))
    }

    /// `command` takes over the shell's streams, and must speak DAP.
    pub async fn become_server(mut self, command: &str) -> Result<(Link, Ssh), String> {
        self.type_in(&format!("{{ printf '{MARK}0\\n'; exec {command}\n}}\n")).await?;
        drop(self.answer().await?);
        Ok((Link::new(self.output, self.input), self.ssh))
    }

    async fn type_in(&mut self, text: &str) -> Result<(), String> {
        tracing::debug!("{}$ {text}", self.ssh.host);
        if self.input.write_all(text.as_bytes()).await.is_err() { Err(self.ssh.failure().await) } else { Ok(()) }
    }

    async fn answer(&mut self) -> Result<Result<String, String>, String> {
        let (mut output, mut printed) = ((&mut self.output).take(MAX_ANSWER_BYTES), String::new());
        let mut line = Vec::new();
        while output.read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
            match String::from_utf8_lossy(&std::mem::take(&mut line)) {
                line if !line.starts_with(MARK) => printed.push_str(&line),
                line if line[MARK.len()..].trim() == "0" => return Ok(Ok(printed.trim().to_owned())),
                _ => return Ok(Err(printed.trim().to_owned())),
            }
        }
        Err(self.ssh.failure().await)
    }
}

impl Ssh {
    /// Why the connection has ended. Ask once.
    pub async fn failure(&mut self) -> String {
        let said = tokio::time::timeout(LAST_WORDS, &mut self.errors).await.ok().and_then(Result::ok);
        explain(&self.host, said.unwrap_or_default().replace('\r', "").trim())
    }
}

async fn last_words(mut errors: ChildStderr) -> String {
    let (mut kept, mut chunk) = (Vec::new(), [0; 1024]);
    while let Ok(length @ 1..) = errors.read(&mut chunk).await {
        tracing::debug!("ssh: {}", String::from_utf8_lossy(&chunk[..length]));
        kept.extend(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(MAX_KEPT_ERROR_BYTES));
    }
    String::from_utf8_lossy(&kept).into_owned()
}

fn explain(host: &str, said: &str) -> String {
    let refusal = said.rsplit_once("Permission denied (").map(|(_, methods)| methods);
    let cause = if said.contains("IDENTIFICATION HAS CHANGED") {
        format!("the host key of {host} has changed. Ask its administrator why before you remove the old one")
    } else if said.contains("Host key verification failed") {
        format!("the host key of {host} is not known. Run `ssh {host}` in a terminal, and check and accept the key")
    } else if refusal.is_some_and(|methods| methods.contains("password") || methods.contains("keyboard-interactive")) {
        format!(
            "{host} wants a password, and there is no terminal to type it in. Install a key with `ssh-copy-id {host}`, \
             or log in once in a terminal and share that connection (ControlMaster)"
        )
    } else if refusal.is_some() {
        format!("{host} refused the login. Check the user's name, and load your key with `ssh-add`")
    } else if said.contains("ssh: ") {
        format!("cannot reach {host}. Check its name and port, and that `ssh {host} true` works")
    } else {
        format!("the link to {host} was lost")
    };
    if said.is_empty() { cause } else { format!("{cause}. ssh said: {said}") }
}
