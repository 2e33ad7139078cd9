//! Keeps a model's requests away from this machine and its networks.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};

/// Checks the very addresses that the connection then uses.
pub(super) struct PublicOnly {
    pub(super) proxy: Option<String>,
}

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        let is_proxy = self.proxy.as_deref() == Some(name.as_str());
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
    let refusal = || format!("{host} is a private address; the user can allow it in BINEX_ALLOW_PRIVATE_URLS");
    addresses.iter().all(|address| is_public(address.ip())).then_some(()).ok_or_else(refusal)
}

/// By IANA's registries of special-purpose addresses.
fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0 | 2, _]
                | [198, 18 | 19, ..]
                | [198, 51, 100, _]
                | [203, 0, 113, _]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [0x2001, ..0x200 | 0xdb8, ..] => false,
            [first, ..] => first >> 13 == 1,
        },
    }
}

#[test]
fn only_global_addresses_are_public() {
    let private = "0.0.0.0 10.1.2.3 127.9.9.9 100.64.0.1 169.254.0.7 172.31.0.1 192.168.1.1 224.0.0.1 255.255.255.255 \
        :: ::1 ::ffff:127.0.0.1 fe80::1 fd00::1 ff02::1 64:ff9b::a00:1 2002:7f00:1:: 2001:db8::1";
    private.split_whitespace().for_each(|text| assert!(!is_public(text.parse().unwrap()), "{text}"));
    ["93.184.215.14", "172.32.0.1", "2606:2800::1", "64:ff9b::5db8:d70e"]
        .iter()
        .for_each(|text| assert!(is_public(text.parse().unwrap()), "{text}"));
}
