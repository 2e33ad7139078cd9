//! What a tool gives a model.

pub(super) struct ToolOutput {
    /// Each file is named in its place here.
    pub(super) text: String,
    pub(super) files: Vec<OutputFile>,
}

pub(super) struct OutputFile {
    pub(super) mime: String,
    pub(super) bytes: Vec<u8>,
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self { text, files: Vec::new() }
    }
}
