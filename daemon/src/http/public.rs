//! Keeps a model's requests away from this machine and its networks.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};

/// A resolver that refuses private addresses. As a resolver, it checks the very addresses that the connection then
/// uses.
pub(super) struct PublicOnly {
    /// The host of the user's own proxy, which may be private.
    pub(super) proxy_host: Option<String>,
}

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        let is_proxy = self.proxy_host.as_deref() == Some(name.as_str());
        Box::pin(async move {
            let found = Vec::from_iter(tokio::net::lookup_host((name.as_str(), 0)).await?);
            if !is_proxy {
                require_public(name.as_str(), &found)?;
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

pub(crate) fn require_public(host: &str, addresses: &[SocketAddr]) -> Result<(), String> {
    if addresses.iter().all(|address| is_public(address.ip())) {
        return Ok(());
    }
    Err(format!("{host} is a private address; the user can allow it in BINEX_ALLOW_PRIVATE_URLS"))
}

/// Whether an address is global, going by IANA's registries of special-purpose addresses.
fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    match address.octets() {
        // This host, and loopback.
        [0 | 127, ..] => false,
        // Private networks.
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => false,
        // Carriers' NAT, and link-local addresses.
        [100, 64..=127, ..] | [169, 254, ..] => false,
        // Protocol assignments, and benchmarking.
        [192, 0, 0, _] | [198, 18 | 19, ..] => false,
        // Documentation.
        [192, 0, 2, _] | [198, 51, 100, _] | [203, 0, 113, _] => false,
        // Multicast, and reserved addresses.
        [224..=255, ..] => false,
        _ => true,
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 carry an IPv4 address.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(Ipv4Addr::from((u32::from(high) << 16) | u32::from(low)))
        }
        // Protocol assignments, and documentation.
        [0x2001, ..0x200 | 0xdb8, ..] => false,
        // Global unicast is 2000::/3.
        [0x2000..=0x3fff, ..] => true,
        _ => false,
    }
}

#[test]
fn only_global_addresses_are_public() {
    let private = "0.0.0.0 10.1.2.3 127.9.9.9 100.64.0.1 169.254.0.7 172.31.0.1 192.168.1.1 224.0.0.1 255.255.255.255 \
        :: ::1 ::ffff:127.0.0.1 fe80::1 fd00::1 ff02::1 64:ff9b::a00:1 2002:7f00:1:: 2001:db8::1";
    for text in private.split_whitespace() {
        assert!(!is_public(text.parse().unwrap()), "{text}");
    }
    for text in ["93.184.215.14", "172.32.0.1", "2606:2800::1", "64:ff9b::5db8:d70e"] {
        assert!(is_public(text.parse().unwrap()), "{text}");
    }
}
