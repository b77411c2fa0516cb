//! Takes in the driver's events. Some hold up the program until they are acknowledged.

use lanescope_target::{DeviceId, DeviceInfo, Event, Result};

use super::api::{Notification, Queue};
use super::rivals;
use super::session::{Phase, Session};
use super::status::Status;
use super::table::WarpTable;
use crate::fault;
use crate::warp::WIDTH;

/// What the driver's queues held.
#[derive(Default)]
pub struct Drained {
    any: bool,
    /// The GPU has suspended itself, or has to be suspended.
    stop: bool,
    fault: bool,
}

impl Session {
    /// The driver has called back.
    pub fn on_notification(&mut self) -> Result<()> {
        let drained = self.drain();
        if self.phase == Phase::Running && (drained.stop || !(self.announces_stops || drained.any)) {
            self.interrupt()?;
        }
        // A pause or a step may have suspended the GPU before this news came.
        self.note_orphaned_faults(drained.fault);
        if self.phase == Phase::Running && self.modules.unacknowledged == 0 {
            self.release_program();
        }
        Ok(())
    }

    pub fn drain(&mut self) -> Drained {
        let mut drained = Drained::default();
        for queue in [Queue::Passing, Queue::Blocking] {
            while let Some(notification) = self.next_notification(queue) {
                tracing::debug!(?notification);
                drained.any = true;
                self.holds_program |= matches!(queue, Queue::Blocking);
                if let Err(error) = self.handle(notification, &mut drained) {
                    self.report(&error);
                }
            }
        }
        drained
    }

    /// Every call fails once the program has ended, which is no news.
    fn next_notification(&mut self, queue: Queue) -> Option<Notification> {
        self.api().next_notification(queue).unwrap_or_else(|status| {
            if self.process.is_alive() && !std::mem::replace(&mut self.has_told_of_events, true) {
                self.report(&status.error("pass on its events, so modules and stops may be missed"));
            }
            None
        })
    }

    fn handle(&mut self, notification: Notification, drained: &mut Drained) -> Result<()> {
        match notification {
            Notification::ContextCreated { device } => self.add_device(device)?,
            Notification::ModuleLoaded { module, image, is_system: false } => self.load_module(module, image),
            Notification::FunctionsLoaded { module } => self.report_module(module),
            Notification::ModuleUnloaded { module } => self.unload_module(module),
            Notification::Launch { id, grid, is_system: false } => {
                let dispatch = self.roster.add_launch(id, grid, &self.state.code, true);
                if self.stop_at_launch {
                    self.launching.insert(dispatch.id, dispatch.entry);
                    drained.stop = true;
                }
            }
            Notification::Suspended { has_faulted } => {
                (drained.stop, drained.fault) = (true, drained.fault || has_faulted)
            }
            Notification::Attached => self.is_attached = true,
            Notification::Detached => self.is_attached = false,
            Notification::InternalError(status) => return Err(status.error("go on reliably")),
            Notification::ModuleLoaded { .. } | Notification::Launch { .. } | Notification::Other => {}
        }
        Ok(())
    }

    fn add_device(&mut self, device: u32) -> Result<()> {
        if self.roster.tables.iter().all(|table| table.device != device) {
            let (api, failed) = (self.api(), |status: Status| status.error("describe the GPU"));
            let table = WarpTable::new(api, device)?;
            let info = DeviceInfo {
                id: DeviceId(device),
                name: api.device_name(device).map_err(failed)?,
                architecture: api.architecture(device).map_err(failed)?,
                widths: vec![WIDTH as u8],
                max_resident_waves: u64::from(table.multiprocessors) * u64::from(table.slots),
            };
            self.state.devices.push(info);
            self.roster.tables.push(table);
            rivals::warning(self.process.id()).into_iter().for_each(|text| self.events.send(Event::Notice(text)));
        }
        Ok(())
    }

    fn note_orphaned_faults(&mut self, has_faulted: bool) {
        if !has_faulted || self.has_faulted {
            return;
        }
        let exception = self.roster.tables.iter().find_map(|table| {
            (0..table.multiprocessors).find_map(|sm| self.api().multiprocessor_exception(table.device, sm))
        });
        let described = exception.map(|exception| fault::without_warp(&self.state, exception));
        self.events.send(Event::Notice(described.unwrap_or_else(|| "The GPU has faulted, and names no warp.".into())));
        (self.has_faulted, self.must_stop) = (true, true);
    }

    pub fn release_program(&mut self) {
        if std::mem::take(&mut self.holds_program) {
            // It fails only once the program is gone.
            self.api().acknowledge().ok();
        }
    }
}
