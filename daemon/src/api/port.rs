//! The port that a request asks a server to listen on.

use binex_proto::{Error, Result};

/// A message's integers have 32 bits, and a port has 16.
pub(super) fn port_of(number: u32) -> Result<u16> {
    u16::try_from(number)
        .map_err(|_| Error::invalid(format!("{number} is not a port")).with_hint("give one from 0 to 65535"))
}

#[test]
fn a_number_that_is_no_port_is_refused() {
    assert_eq!(port_of(65_535).unwrap(), 65_535);
    assert_eq!(port_of(70_000).unwrap_err().message, "70000 is not a port");
}
