//! Secrets, kept out of all that is stored or shown, and left alone on the data's path.
//!
//! A node, a tool and a condition get exactly what was produced. On its way to the store, data is *sealed*: each span
//! that holds a secret is encrypted under the home's key, and is opened again only for a node that receives it. Where
//! sealed data is shown, such a span reads `<redacted NAME>`. Text that only people read, such as a log line or an
//! error, is *hidden* in the same way at once, and for good.
//!
//! A secret is found in one of two ways. Either it is a *known* value, such as that of a variable whose name
//! (`names.rs`) and value (`values.rs`) mark it as a secret, or it has a telling *shape* (`shapes.rs`), such as the
//! password in a URL. A *label* is the name that is shown in its place.
//!
//! The stored records hold `Sealed`, `SealedText` and `Hidden`, which only this module can make.

mod files;
mod finder;
mod forms;
mod key;
mod known;
mod names;
mod sealed;
mod sealing;
mod shapes;
mod span;
mod stream;
#[cfg(test)]
mod tests;
mod text;
mod trace;
mod values;

pub(crate) use self::files::SealedFile;
pub(crate) use self::key::SealKey;
pub(crate) use self::known::Secrets;
pub(crate) use self::names::{has_secret_name, is_secret_var};
pub(crate) use self::sealed::{Sealed, SealedRecord, SealedText, SpanKind, WeakSealed, span_for_marker};
pub(crate) use self::sealing::{ByName, Unopened};
pub(crate) use self::stream::StreamMask;
pub(crate) use self::text::{Hidden, marker, markers_in};
pub(crate) use self::trace::Trace;
pub(crate) use self::values::{is_credential, looks_random};
