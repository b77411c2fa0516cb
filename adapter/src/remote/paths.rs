//! Paths as each machine knows them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

/// Above those that a server gives to kernels' texts.
const FIRST_REFERENCE: u64 = 1 << 30;

/// A folder here, and its counterpart there.
pub struct Mirror {
    pub local: PathBuf,
    pub remote: PathBuf,
    /// `remote` without links, as compilers may have recorded it.
    pub real_remote: PathBuf,
}

fn moved(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.join(path.strip_prefix(from).ok()?).components().collect())
}

impl Mirror {
    pub fn there(&self, path: &Path) -> Option<PathBuf> {
        moved(path, &self.local, &self.remote)
    }

    fn here(&self, path: &Path) -> Option<PathBuf> {
        moved(path, &self.remote, &self.local).or_else(|| moved(path, &self.real_remote, &self.local))
    }

    /// Each of the texts in `value` that is a path in the folder, or a list of such with colons.
    fn move_texts(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                let part =
                    |part: &str| self.there(Path::new(part)).map_or(part.to_owned(), |to| to.display().to_string());
                *text = if text.contains(":/") {
                    text.split(':').map(part).collect::<Vec<_>>().join(":")
                } else {
                    part(text)
                };
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.move_texts(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.move_texts(member)),
            _ => {}
        }
    }

    pub fn move_launch(&self, keys: &mut Value) {
        if let Some(words) = keys["args"].as_str().and_then(shlex::split) {
            keys["args"] = words.into();
        }
        for name in ["program", "args", "env", "envFile", "coreFile", "sourceMap"] {
            keys.get_mut(name).into_iter().for_each(|value| self.move_texts(value));
        }
        keys["cwd"] = self.remote.to_string_lossy().into();
        // A program that was built here names its sources as they are here.
        if !crate::config::is_given(&keys["sourceMap"]) || keys["sourceMap"] == json!([]) {
            keys["sourceMap"] = json!({});
        }
        if let Some(map) = keys["sourceMap"].as_object_mut() {
            map.entry(self.local.to_string_lossy()).or_insert(self.remote.to_string_lossy().into());
        }
    }
}

/// Rewrites DAP's `Source` objects. One whose file is not on this machine gets a reference, by which it is fetched.
#[derive(Default)]
pub struct Sources {
    pub mirror: Option<Mirror>,
    fetched: Vec<String>,
    references: HashMap<String, u64>,
}

impl Sources {
    /// Returns the path there, if the request is for a source that has one of our references.
    pub fn send(&self, arguments: &mut Value) -> Option<String> {
        let reference = arguments["source"]["sourceReference"].as_u64().or(arguments["sourceReference"].as_u64());
        let index = reference.and_then(|reference| reference.checked_sub(FIRST_REFERENCE));
        let given = arguments["source"]["path"].as_str().filter(|path| !path.is_empty());
        // The path counts before the reference, which an editor may have kept from an earlier session.
        let path = match given {
            Some(path) if index.is_some() => path.to_owned(),
            Some(path) => self.mirror.as_ref()?.there(Path::new(path))?.display().to_string(),
            None => self.fetched.get(index? as usize)?.clone(),
        };
        arguments["source"] = json!({"path": path});
        index.map(|_| path)
    }

    pub fn receive(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.receive(item)),
            Value::Object(members) => {
                for (name, member) in members {
                    match (name.as_str(), member) {
                        ("source" | "location", source @ Value::Object(_)) => self.localise(source),
                        ("sources", Value::Array(all)) => all.iter_mut().for_each(|source| self.localise(source)),
                        (_, member) => self.receive(member),
                    }
                }
            }
            _ => {}
        }
    }

    fn localise(&mut self, source: &mut Value) {
        let Some(path) = source["path"].as_str().filter(|_| source["sourceReference"].is_null()) else { return };
        let here = self.mirror.as_ref().and_then(|mirror| mirror.here(Path::new(path))).unwrap_or_else(|| path.into());
        if here.is_absolute() && here.is_file() {
            source["path"] = here.to_string_lossy().into();
            return;
        }
        let reference = *self.references.entry(path.to_owned()).or_insert_with(|| {
            self.fetched.push(path.to_owned());
            FIRST_REFERENCE + self.fetched.len() as u64 - 1
        });
        source["sourceReference"] = reference.into();
        source["origin"] = "on the remote machine".into();
    }
}
