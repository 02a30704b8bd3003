"""What lies under the downloader: sockets, TLS, the proxy, and HTTP's bytes."""
