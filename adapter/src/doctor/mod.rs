//! `lanescope doctor`: the findings about a machine and a program, here or over SSH, as text or JSON.

mod trial;

use std::fmt;
use std::path::Path;
use std::process::ExitCode;

use lanescope_doctor::{Finding, Status};
use serde::{Deserialize, Serialize};
pub use trial::play_patient;

use crate::cli::DoctorArgs;
use crate::config::find_program;
use crate::print::say;
use crate::remote::{self, Remote};
use crate::transport;

#[derive(Serialize, Deserialize)]
struct Report {
    ok: bool,
    findings: Vec<Finding>,
}

pub fn doctor(args: &DoctorArgs) -> Result<ExitCode, String> {
    let program = args.program.as_deref();
    let examine = async {
        match &args.remote {
            Some(remote) => examine_there(remote, program).await,
            None => examine_here(program).await,
        }
    };
    let findings = transport::block_on(examine).map_err(|error| error.to_string())?;
    let report = Report { ok: findings.iter().all(|finding| finding.status != Status::Error), findings };
    match args.json {
        true => say!("{:#}", serde_json::json!(report)),
        false => say!("{report}"),
    }
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn examine_here(program: Option<&Path>) -> Vec<Finding> {
    let here = crate::config::current_folder();
    // Where there is no such program, the examination says what is there instead.
    let found = |name| find_program(name, &here, &std::env::vars_os().collect()).unwrap_or_else(|_| here.join(name));
    let mut findings = lanescope_doctor::examine(program.map(found).as_deref());
    findings.push(trial::stop_in_a_kernel().await);
    findings
}

async fn examine_there(remote: &Remote, program: Option<&Path>) -> Vec<Finding> {
    let program = program.map(Path::to_string_lossy);
    let arguments: Vec<_> = ["doctor", "--json", "--"].into_iter().chain(program.as_deref()).collect();
    let read = |(Ok(printed) | Err(printed)): Result<String, String>| {
        // Warnings may come before and after it.
        let json = printed.find("{\n").map_or("", |start| &printed[start..]);
        let report = Report::deserialize(&mut serde_json::Deserializer::from_str(json));
        report.map_err(|_| format!("the doctor on {} failed: {printed}", remote.host))
    };
    let finding = |status, summary| Finding::new("link", status, summary);
    match remote::run(remote, &arguments).await.and_then(read) {
        Ok(report) => {
            [vec![finding(Status::Ok, format!("The server runs on {}", remote.host))], report.findings].concat()
        }
        Err(why) => vec![finding(Status::Error, why).remedy(format!("ssh {} true", remote::quote(&remote.host)))],
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let width = self.findings.iter().map(|finding| finding.topic.len()).max().unwrap_or_default();
        let indent = format!("\n{:1$}", "", width + 11);
        for Finding { topic, status, summary, remedy } in &self.findings {
            let status = format!("{status:?}").to_lowercase();
            let lines: Vec<_> = summary.lines().chain(remedy.as_deref()).collect();
            writeln!(out, "{status:7}  {topic:width$}  {}", lines.join(&indent))?;
        }
        write!(out, "\n{}", if self.ok { "Nothing blocks debugging." } else { "The errors above block debugging." })
    }
}
