//! The daemon itself: its status and its stop, `binex doctor`, and the links that sign a browser in.

mod doctor;
mod sign_in;
mod status;

pub(super) use doctor::Doctor;
pub(super) use sign_in::SignInLinks;
pub(super) use status::Daemon;
