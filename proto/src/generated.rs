//! The messages, the gRPC client and the gRPC server that build.rs generates from `binex.proto`.

#![expect(clippy::default_trait_access, clippy::too_many_lines, reason = "tonic writes this code")]

tonic::include_proto!("binex.v1");

/// The encoded descriptors of the API, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
