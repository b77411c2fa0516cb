//! `lanescope/devices`: the GPUs, and how far each dispatch has come.

use lanescope_engine::eval::kernel_name;
use lanescope_engine::target::Progress;
use serde_json::json;

use crate::protocol::encode;
use crate::server::wave_table::waiting_groups;
use crate::server::{Reply, Server};

impl Server {
    pub(in crate::server) fn devices(&self) -> Reply {
        self.session.inspect().ok().map(|inspector| inspector.all_waves()).transpose()?;
        let (devices, dispatches) = self.session.gpu().map(|gpu| (gpu.devices(), gpu.dispatches())).unwrap_or_default();
        let devices = devices.iter().map(|device| {
            json!({
                "id": device.id.0, "name": device.name, "architecture": device.architecture,
                "widths": device.widths, "maxResidentWaves": device.max_resident_waves,
                "pciAddress": self.session.gpu().and_then(|gpu| gpu.pci_address(device.id)),
            })
        });
        let dispatch = |progress: &Progress| {
            let dispatch = &progress.dispatch;
            json!({
                "id": dispatch.id.0, "device": dispatch.device.0, "kernel": kernel_name(&dispatch.kernel),
                "ordinal": dispatch.known_ordinal(), "width": progress.width,
                "globalSize": dispatch.global_size.to_array(), "groupSize": dispatch.group_size.to_array(),
                "groups": {
                    "total": dispatch.group_count().volume(), "finished": progress.finished,
                    "resident": progress.resident, "waiting": waiting_groups(progress),
                },
            })
        };
        Ok(encode(
            json!({"devices": devices.collect::<Vec<_>>(), "dispatches": dispatches.iter().map(dispatch).collect::<Vec<_>>()}),
        ))
    }
}
