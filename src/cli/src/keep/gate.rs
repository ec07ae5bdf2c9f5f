// SPDX-License-Identifier: LGPL-3.0-only

//! A port on the loopback address that joins this user's connections, and no one else's, to a Unix
//! socket. DMTCP's clients speak only TCP.

use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::{fs, io, thread};

use crate::ffi::process;

/// The kernel's table is no snapshot, and can skip a socket while others come and go.
const LOOKS: usize = 5;

/// Returns the port, which stays open for as long as the process lasts.
pub fn open(socket: String) -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            if user_of(&client) == Some(uzers::get_effective_uid()) {
                // A client that is not joined sees its connection closed, and says so.
                _ = join(client, &socket, port);
            }
        }
    });
    Ok(port)
}

fn join(mut client: TcpStream, socket: &str, port: u16) -> io::Result<()> {
    // The coordinator reads its peer's name as an IPv4 address, which this makes 127.0.0.1.
    let unique = format!("killbot {port} {}", client.peer_addr()?);
    let name = [&[0, 0], &Ipv4Addr::LOCALHOST.octets()[..], unique.as_bytes()].concat();
    let mut server = process::connect_as(&name, socket.as_bytes())?;
    client.set_nodelay(true)?;
    let (mut from_client, mut to_server) = (client.try_clone()?, server.try_clone()?);
    thread::spawn(move || {
        _ = (io::copy(&mut from_client, &mut to_server), to_server.shutdown(Shutdown::Write));
    });
    thread::spawn(move || {
        _ = (io::copy(&mut server, &mut client), client.shutdown(Shutdown::Both))
    });
    Ok(())
}

/// Who holds the other end.
fn user_of(client: &TcpStream) -> Option<u32> {
    let ends = [client.peer_addr().ok()?, client.local_addr().ok()?].map(|end| match end {
        SocketAddr::V4(it) => {
            format!("{:08X}:{:04X}", u32::from_ne_bytes(it.ip().octets()), it.port())
        }
        SocketAddr::V6(_) => String::new(),
    });
    (0..LOOKS).find_map(|_| {
        let table = fs::read_to_string("/proc/net/tcp").ok()?;
        let mut rows = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        // A socket that has been closed has no inode, and shows as root's.
        let row = rows.find(|row| row.len() > 9 && row[1..3] == ends && row[9] != "0")?;
        row[7].parse().ok()
    })
}
