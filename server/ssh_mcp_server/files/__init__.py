"""Files on a host: reached by SFTP or by commands, within the bundle's limits."""
