//! The launch key `remote`.

use std::time::Duration;

use crate::config::{Key, shorten};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MEMBERS: &str = "host, port, sshArgs, deploy, directory, server and timeout";

#[derive(Clone)]
pub struct Remote {
    /// It cannot be taken for an option, nor by a `ProxyCommand` for shell syntax.
    pub host: String,
    pub port: Option<u16>,
    pub ssh_args: Vec<String>,
    /// What to copy beside the program. `None` copies nothing.
    pub deploy: Option<Vec<String>>,
    pub directory: Option<String>,
    pub server: Option<String>,
    /// How long the link may be silent before both ends give it up.
    pub timeout: Duration,
}

impl Remote {
    pub fn new(host: &str) -> Result<Self, String> {
        let is_plain = |letter: char| letter.is_alphanumeric() || ".-_@:/+[]%".contains(letter);
        if host.is_empty() || host.starts_with('-') || host.contains("@-") || !host.chars().all(is_plain) {
            return Err(format!(
                "{:?} is not a host name; give one as ssh takes it, such as \"me@gpu-box\", and options in `sshArgs`",
                shorten(host)
            ));
        }
        let (host, timeout) = (host.to_owned(), DEFAULT_TIMEOUT);
        Ok(Self { host, port: None, ssh_args: Vec::new(), deploy: None, directory: None, server: None, timeout })
    }

    /// An object, or the host's name alone.
    pub fn from_key(key: Key) -> Result<Self, String> {
        if let Ok(host) = key.clone().text() {
            return Self::new(&host);
        }
        let mut members = key.members(r#"{"host": "me@gpu-box"}"#)?;
        members.retain(|(_, key)| !key.is_null() && key.clone().text().as_deref() != Ok(""));
        let (_, host) = members.iter().find(|(name, _)| *name == "host").ok_or("`remote.host` is missing")?;
        let mut remote = Self::new(&host.clone().text()?)?;
        for (name, key) in members {
            let positive = |what| key.clone().number().ok().filter(|n: &u16| *n > 0).ok_or_else(|| key.expected(what));
            match name {
                "host" => {}
                "port" => remote.port = Some(positive("a port, from 1 to 65535")?),
                "timeout" => remote.timeout = Duration::from_secs(positive("seconds, from 1 to 65535")?.into()),
                "sshArgs" => remote.ssh_args = key.words()?,
                "directory" => remote.directory = Some(key.text()?),
                "server" => remote.server = Some(key.text()?),
                "deploy" => {
                    remote.deploy = match key.clone().boolean() {
                        Ok(wanted) => wanted.then(Vec::new),
                        Err(_) => Some(key.texts()?),
                    }
                }
                _ => return Err(format!("`remote` takes {MEMBERS}, not `{}`", shorten(name))),
            }
        }
        Ok(remote)
    }

    /// Everything up to the remote command. ssh keeps the first value of an option, so the user's come first.
    pub fn ssh_arguments(&self) -> Vec<String> {
        let seconds = self.timeout.as_secs();
        let options = [
            format!("ConnectTimeout={}", seconds.min(15)),
            format!("ServerAliveInterval={}", seconds.div_ceil(4)),
            "ServerAliveCountMax=3".to_owned(),
            // Nobody would see a prompt.
            "BatchMode=yes".to_owned(),
            // The user's configuration may hold these for logins.
            "ClearAllForwardings=yes".to_owned(),
            "RemoteCommand=none".to_owned(),
        ];
        let port = self.port.map(|port| format!("-p{port}"));
        let options = options.into_iter().flat_map(|option| ["-o".to_owned(), option]);
        self.ssh_args.iter().cloned().chain(port).chain(options).chain(["--".to_owned(), self.host.clone()]).collect()
    }
}
