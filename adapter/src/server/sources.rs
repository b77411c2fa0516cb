//! Sources, lines and modules as the client names them.

use lanescope_engine::target::ModuleId;
use lanescope_engine::{DebugLevel, ModuleInfo, Side, Source, TextId};
use serde_json::{Value, json};

use super::{Reply, Result, Server, page};
use crate::protocol::{self, ModulesArguments, SourceArguments, encode};

pub fn module_id(side: Side, id: ModuleId) -> String {
    format!("{}-{}", if side == Side::Gpu { "gpu" } else { "host" }, id.0)
}

pub fn module(info: &ModuleInfo) -> Value {
    json!({
        "id": module_id(info.side, info.id),
        "name": info.name,
        "path": info.path.as_ref().map(|path| path.to_string_lossy()),
        "addressRange": format!("{}-{}", info.range.start, info.range.end),
        "symbolStatus": match info.debug_level {
            DebugLevel::None => "No debug info",
            DebugLevel::Lines => "Lines only",
            DebugLevel::Full => "Full debug info",
        },
    })
}

impl Server {
    pub(super) fn dap_line(&self, line: u32) -> i64 {
        i64::from(line) - i64::from(!self.client.lines_start_at1)
    }

    pub(super) fn dap_column(&self, column: u32) -> i64 {
        i64::from(column.max(1)) - i64::from(!self.client.columns_start_at1)
    }

    pub(super) fn own_line(&self, line: i64) -> u32 {
        line.saturating_add(i64::from(!self.client.lines_start_at1)).clamp(1, u32::MAX.into()) as u32
    }

    pub(super) fn dap_source(&self, source: &Source) -> protocol::Source {
        let sources = self.session.sources();
        let path = sources.path(source);
        let reference = match sources.by_path(path) {
            Source::Text(id) => Some(id.0 as i32),
            Source::File(_) => None,
        };
        protocol::Source {
            name: Some(sources.name(source)),
            path: Some(path.to_string_lossy().into_owned()),
            source_reference: reference,
            origin: reference.map(|_| "compiled from memory".to_owned()),
            ..Default::default()
        }
    }

    /// The path counts before the reference, which an editor may have kept from an earlier session.
    pub(super) fn own_source(&self, source: &protocol::Source) -> Result<Source> {
        let by_reference = || Some(self.session.sources().text(TextId(source.source_reference? as u32))?.path.clone());
        let by_path = source.path.as_ref().filter(|path| !path.is_empty()).map(|path| self.startup.cwd.join(path));
        Ok(Source::File(
            by_path
                .or_else(by_reference)
                .ok_or("the source needs a `path`, or a `sourceReference` from this session")?,
        ))
    }

    pub(super) fn source(&self, arguments: SourceArguments) -> Reply {
        let sources = self.session.sources();
        let id = match arguments.source.map(|source| self.own_source(&source)).transpose()? {
            Some(source) => match sources.by_path(sources.path(&source)) {
                Source::Text(id) => Some(id),
                Source::File(path) => {
                    return Err(
                        format!("{} is not on this machine; if it has moved, set `sourceMap`", path.display()).into()
                    );
                }
            },
            None => u32::try_from(arguments.source_reference).ok().map(TextId),
        };
        let text = id.and_then(|id| sources.text(id)).ok_or("there is no source with that reference")?;
        Ok(json!({"content": *text.text, "mimeType": "text/x-c"}))
    }

    pub(super) fn loaded_sources(&self) -> Reply {
        let sources: Vec<_> = self.session.loaded_sources().iter().map(|source| self.dap_source(source)).collect();
        Ok(encode(json!({"sources": sources})))
    }

    pub(super) fn modules(&self, arguments: ModulesArguments) -> Reply {
        let all = self.session.modules();
        let shown: Vec<_> =
            all[page(arguments.start_module, arguments.module_count, all.len())].iter().map(module).collect();
        Ok(encode(json!({"modules": shown, "totalModules": all.len()})))
    }
}
