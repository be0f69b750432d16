//! The program's own use of rustls.

use std::process::ExitCode;

use rustls::crypto::{CryptoProvider, GetRandomFailed, SecureRandom};

#[allow(deprecated, reason = "a second implementation would be a long C build")]
fn ring() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Says so in the log whenever a handshake draws on it.
#[derive(Debug)]
struct Telltale;

impl SecureRandom for Telltale {
    fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
        tracing::info!("the program's own provider is in use");
        ring().secure_random.fill(bytes)
    }
}

pub fn install_own() {
    CryptoProvider { secure_random: &Telltale, ..ring() }.install_default().expect("none is installed yet");
}

/// With two providers linked, rustls would panic wherever this fails.
pub fn is_chosen() -> ExitCode {
    CryptoProvider::get_default().map_or(ExitCode::FAILURE, |_| ExitCode::SUCCESS)
}
