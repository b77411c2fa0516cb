//! `lanescope init`: each editor's configuration.

use clap::ValueEnum;

#[derive(Clone, Copy, ValueEnum)]
pub enum Editor {
    /// A launch.json for the Lanescope extension
    Vscode,
    /// Lua for nvim-dap, with a lane table
    Nvim,
    /// Entries for languages.toml
    Helix,
    /// Lisp for dap-mode, with a lane table
    Emacs,
}

const HELIX_LANGUAGES: [&str; 5] = ["c", "cpp", "opencl", "fortran", "python"];

/// It names this executable by its full path, since an editor's PATH often differs from the shell's.
pub fn configuration(editor: Editor) -> Result<String, String> {
    let template = match editor {
        Editor::Vscode => include_str!("launch.json").to_owned(),
        Editor::Nvim => include_str!("nvim.lua").to_owned(),
        Editor::Emacs => include_str!("emacs.el").to_owned(),
        Editor::Helix => {
            let (heading, entry) = include_str!("helix.toml").split_once("\n\n").expect("it starts with a comment");
            let entries = HELIX_LANGUAGES.map(|language| entry.replace("@LANGUAGE@", language));
            format!("{heading}\n\n{}", entries.join("\n"))
        }
    };
    let executable = crate::executable::path()?;
    let text = executable.to_str().filter(|text| !text.contains(char::is_control)).ok_or_else(|| {
        format!("a configuration cannot name {executable:?}; move lanescope to a folder with a plainer name")
    })?;
    // Lua, TOML and Lisp agree on these two escapes.
    Ok(template.replace("@EXECUTABLE@", &text.replace('\\', r"\\").replace('"', r#"\""#)))
}
