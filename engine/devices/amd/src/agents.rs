//! The GPUs, which the library calls agents.

use lanescope_target::{DeviceId, DeviceInfo, Error, Result};

use crate::api::{AGENT_SUPPORTED, Answer, Handle, Process, query};

pub struct Agent {
    pub handle: Handle,
    pub info: DeviceInfo,
    pub pci_address: String,
}

/// Those that can be debugged and are `chosen`, of which there is at least one. Each is numbered by its place among all.
pub fn list(process: &Process, chosen: Option<&[u32]>) -> Result<Vec<Agent>> {
    let (mut agents, mut unsupported) = (Vec::new(), Vec::new());
    for (number, handle) in (0..).zip(process.agents()?) {
        match process.get(handle, query::AGENT_STATE)? {
            AGENT_SUPPORTED => agents.push(describe(process, handle, DeviceId(number))?),
            _ => unsupported.push(process.text(handle, query::AGENT_NAME)?),
        }
    }
    let present: Vec<u32> = agents.iter().map(|agent| agent.info.id.0).collect();
    match chosen.into_iter().flatten().find(|wanted| !present.contains(wanted)) {
        // With no driver the library attaches all the same.
        _ if agents.is_empty() && unsupported.is_empty() => Err(Error::Unsupported(
            "amd-dbgapi finds no AMD GPU. Check that the amdgpu driver is loaded, and that you may open /dev/kfd"
                .into(),
        )),
        _ if agents.is_empty() => {
            Err(Error::Failed(format!("this version of amd-dbgapi cannot debug {}", unsupported.join(" or "))))
        }
        Some(absent) => Err(Error::Failed(format!("`devices` names GPU {absent}, but there is only {present:?}"))),
        None => {
            Ok(agents.into_iter().filter(|agent| chosen.is_none_or(|ids| ids.contains(&agent.info.id.0))).collect())
        }
    }
}

fn describe(process: &Process, handle: Handle, id: DeviceId) -> Answer<Agent> {
    // Such as `amdgcn-amd-amdhsa--gfx90a`.
    let target = process.text(process.get(handle, query::AGENT_ARCHITECTURE)?, query::ARCHITECTURE_NAME)?;
    let architecture = target.rsplit("--").next().unwrap_or_default().to_owned();
    let waves = process.get(handle, query::AGENT_UNITS)? * process.get(handle, query::AGENT_WAVES_PER_UNIT)?;
    let (domain, slot) = (process.get(handle, query::AGENT_PCI_DOMAIN)?, process.get(handle, query::AGENT_PCI_SLOT)?);
    let info = DeviceInfo {
        id,
        name: process.text(handle, query::AGENT_NAME)?,
        widths: if architecture.starts_with("gfx9") { vec![64] } else { vec![32, 64] },
        architecture,
        max_resident_waves: waves as u64,
    };
    Ok(Agent {
        handle,
        info,
        pci_address: format!("{domain:04x}:{:02x}:{:02x}.{}", slot >> 8, slot >> 3 & 31, slot & 7),
    })
}
