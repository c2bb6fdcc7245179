//! Whether a server's process is at work, found without a login.

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::config::{Endpoint, Host};
use crate::source::dial;

/// The SSLRequest message, to which every server answers with one byte: its length, then the code 1234.5679.
pub const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

pub async fn greets(endpoint: &Endpoint) -> bool {
    match &endpoint.host {
        Host::Path(path) if endpoint.address.is_none() => {
            answers(dial::unix(endpoint, path).await.ok()).await
        }
        _ => answers(dial::tcp(endpoint).await.ok()).await,
    }
}

async fn answers(stream: Option<impl AsyncRead + AsyncWrite + Unpin>) -> bool {
    let Some(mut stream) = stream else { return false };
    stream.write_all(&SSL_REQUEST).await.is_ok() && stream.read_u8().await.is_ok()
}
