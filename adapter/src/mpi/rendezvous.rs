//! How a job tells its ranks what to do, and how a chosen rank and its debug run find each other.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::BufReader;
use tokio::net::{UnixListener, UnixStream};

use crate::listen::check_unix;
use crate::print::to_stderr;
use crate::relay::Link;
use crate::remote::{Remote, Shell, Ssh, quote};
use crate::transport::block_on;

/// Carries the plan to a `lanescope rank` that a script starts. Open MPI passes names that start so to other nodes.
pub const PLAN_VARIABLE: &str = "OMPI_LANESCOPE_PLAN";
/// The name by which `ssh` reaches this node, where that is not its host name.
const NODE_VARIABLE: &str = "LANESCOPE_NODE";
/// Starts a beacon's line. It is ASCII's record separator, which text does not hold.
pub const BEACON_START: u8 = 0x1e;
const PATIENCE: Duration = Duration::from_secs(120);

/// As one word that survives any launcher's quoting.
fn encode(value: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(value).to_string())
}

fn decode<T: DeserializeOwned>(word: &[u8]) -> Option<T> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(word).ok()?).ok()
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    version: String,
    job: String,
    pub ranks: BTreeSet<u32>,
    /// Whether the other ranks get a built-in GPU.
    pub is_builtin: bool,
    pub simd_width: Option<u8>,
}

impl Plan {
    pub fn new(ranks: BTreeSet<u32>, is_builtin: bool, simd_width: Option<u8>) -> Self {
        let job = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        Self { version: env!("CARGO_PKG_VERSION").to_owned(), job, ranks, is_builtin, simd_width }
    }

    pub fn to_word(&self) -> String {
        encode(self)
    }

    pub fn from_word(word: &str) -> Result<Self, String> {
        let plan = decode(word.as_bytes()).filter(|plan: &Self| plan.version == env!("CARGO_PKG_VERSION"));
        plan.ok_or_else(|| format!("the lanescope on {} is not the debugger's version; install the same", this_node()))
    }
}

fn this_node() -> String {
    let host_name = || std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned();
    std::env::var(NODE_VARIABLE).ok().filter(|name| !name.is_empty()).unwrap_or_else(host_name)
}

/// Where a chosen rank waits.
#[derive(Serialize, Deserialize)]
pub struct Beacon {
    pub rank: u32,
    pub node: String,
    /// In the abstract namespace, so a rank that is killed leaves no file, and a job's private /tmp does not hide it.
    socket: String,
    executable: String,
}

impl Beacon {
    pub fn from_line(line: &[u8]) -> Option<Self> {
        decode(line.strip_prefix(&[BEACON_START])?.trim_ascii_end().rsplit(|byte| *byte == b' ').next()?)
    }

    /// The rank's half.
    pub async fn await_debugger(plan: &Plan, rank: u32) -> Result<Link, String> {
        let executable = crate::executable::path()?.display().to_string();
        let beacon = Self { rank, node: this_node(), socket: format!("lanescope-{}-{rank}", plan.job), executable };
        let failed = |error| format!("rank {rank} cannot wait for the debugger: {error}");
        let listener = UnixListener::bind(format!("\0{}", beacon.socket)).map_err(failed)?;
        let start = char::from(BEACON_START);
        to_stderr(format_args!("{start}lanescope: rank {rank} waits for the debugger at {}\n", encode(&beacon)));
        let accept = async {
            loop {
                let (stream, _) = listener.accept().await?;
                match check_unix(&stream) {
                    Ok(()) => return Ok(link(stream)),
                    Err(error) => tracing::warn!("refused a connection: {error}"),
                }
            }
        };
        let nobody = |_| format!("no debugger came for rank {rank}; the launcher must not redirect its standard error");
        tokio::time::timeout(PATIENCE, accept).await.map_err(nobody)?.map_err(failed)
    }

    /// The debug run's half.
    pub async fn connect(&self) -> Result<(Link, Option<Ssh>), String> {
        let connect = async {
            if self.node == this_node() {
                return Ok((link(dial(&self.socket).await?), None));
            }
            let shell = Shell::open(&Remote::new(&self.node)?).await?;
            let command = format!("{} rank --connect {}", quote(&self.executable), quote(&self.socket));
            shell.become_server(&command).await.map(|(link, ssh)| (link, Some(ssh)))
        };
        connect.await.map_err(|why| format!("cannot connect to rank {}: {why}", self.rank))
    }
}

fn link(stream: UnixStream) -> Link {
    let (input, output) = stream.into_split();
    Link::new(BufReader::new(input), output)
}

async fn dial(socket: &str) -> Result<UnixStream, String> {
    let stream =
        UnixStream::connect(format!("\0{socket}")).await.and_then(|stream| check_unix(&stream).map(|()| stream));
    stream.map_err(|error| format!("it no longer waits for a debugger ({error}); start the job again"))
}

/// Joins the standard streams to the rank that waits at `socket`, until either side ends.
pub fn pipe_to(socket: &str) -> Result<(), String> {
    let pipe = async {
        let (mut from_rank, mut to_rank) = dial(socket).await.map_err(io::Error::other)?.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut tokio::io::stdin(), &mut to_rank).await });
        tokio::io::copy(&mut from_rank, &mut tokio::io::stdout()).await.map(drop)
    };
    block_on(pipe).flatten().map_err(|error| error.to_string())
}
