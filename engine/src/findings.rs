//! The places of findings in a run that has no session.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lanescope_symbols::{Module, SourceFrame};
use lanescope_target::{Image, Note, Pc};

use crate::code::{Code, call_site, frames_at, is_runtime_file};
use crate::platform::mapped_images;
use crate::{Source, Sources};

/// Turns addresses into lines. It reads each module once.
#[derive(Default)]
pub struct Places {
    sources: Sources,
    /// By name and address.
    modules: HashMap<(String, u64), Option<Arc<Module>>>,
}

impl Places {
    /// The program may have read its kernels from these files and folders.
    pub fn new(haunts: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut this = Self::default();
        this.sources.look_for_kernels_in(haunts);
        this
    }

    fn load<'a>(&mut self, images: impl IntoIterator<Item = &'a Image>) -> Vec<Arc<Module>> {
        let module = |image: &Image| {
            image.sources.iter().for_each(|text| _ = self.sources.add_text(text));
            let known = self.modules.entry((image.name.clone(), image.base));
            known.or_insert_with(|| Module::load(image).ok().map(Arc::new)).clone()
        };
        images.into_iter().filter_map(module).collect()
    }

    /// The modules of a waiting process that hold its return addresses. Kernels are looked for beside their sources.
    pub fn host_modules(&mut self, pid: u32, stack: impl Iterator<Item = Pc>) -> Vec<Arc<Module>> {
        let images = mapped_images(pid);
        let holders = stack.filter_map(|pc| images.iter().rfind(|image| image.base <= pc.0));
        let mut modules = self.load(holders);
        modules.dedup_by(|a, b| Arc::ptr_eq(a, b));
        for module in &modules {
            let own = module.source_files().iter().filter(|file| file.is_absolute() && !is_runtime_file(file));
            self.sources.look_for_kernels_in(own.filter_map(|file| file.parent().map(Path::to_owned)));
        }
        modules
    }

    /// A line for each of the user's frames in a kernel's stack, or for every frame if none is the user's.
    pub fn of_kernel(&mut self, images: &[Image], stack: &[Pc]) -> Vec<String> {
        let pcs = stack.iter().enumerate().map(|(depth, &pc)| if depth == 0 { pc } else { call_site(pc) });
        let mut frames: Vec<_> = frames_at(&self.load(images), pcs).collect();
        if frames.iter().any(|(_, code)| *code == Code::User) {
            frames.retain(|(_, code)| *code == Code::User);
        }
        frames.iter().map(|(frame, _)| self.describe(frame)).collect()
    }

    /// `None` if its place is not known.
    pub fn of_note(&mut self, note: &Note, images: &[Image], host: &[Arc<Module>]) -> Option<String> {
        let place = if note.on_host {
            let mut frames = frames_at(host, note.stack.iter().copied().map(call_site));
            self.describe(&frames.find(|(_, code)| *code == Code::User)?.0)
        } else {
            self.of_kernel(images, &note.stack).into_iter().next()?
        };
        Some(format!("{} {place}", note.text))
    }

    /// A kernel that was compiled from memory is shown in the file that holds its text, or else by its line in that text.
    fn describe(&self, frame: &SourceFrame) -> String {
        let Some(point) = frame.location.as_ref().map(|location| self.sources.present(location)) else {
            return format!("in {}", frame.function);
        };
        match &point.source {
            Source::File(path) => format!("in {} at {}:{}", frame.function, path.display(), point.line),
            Source::Text(_) => {
                format!(
                    "in {} at {}, which the program compiled from memory",
                    frame.function,
                    self.sources.label(&point)
                )
            }
        }
    }
}
