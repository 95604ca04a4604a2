//! The binary protocol, frame by frame. The official SDKs are tested in `tests/sdk`.

mod documents;
mod login;
mod malformed;
mod memcached;
mod pipelining;
pub mod wire;
