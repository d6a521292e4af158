"""Real servers on loopback. Each context manager gives its port."""

import asyncio
import contextlib
import getpass
import socket
import subprocess
import threading
import time

PASSWORD = "Tq7-made-up-51"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def _program(folder, command):
    port, log = free_port(), folder / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(command.format(port=port).split(), cwd=folder, stdout=output, stderr=output)
    try:
        while not _is_listening(port):
            assert server.poll() is None, log.read_text()
            time.sleep(0.05)
        yield port
    finally:
        server.kill()
        server.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def mysql(folder):
    mysqld = f"mysqld --no-defaults --user={getpass.getuser()} --datadir={folder}/data --skip-log-bin"
    subprocess.run([*mysqld.split(), "--initialize-insecure"], check=True)
    only_loopback = "--bind-address=127.0.0.1 --port={port} --socket=mysql.sock --mysqlx=OFF"
    return _program(folder, f"{mysqld} {only_loopback} --local-infile --secure-file-priv={folder}")


def redis(folder):
    return _program(folder, "redis-server --bind 127.0.0.1 --port {port}")


def mongo(folder):
    return _program(folder, "mongod --bind_ip 127.0.0.1 --port {port} --nounixsocket --dbpath .")


@contextlib.contextmanager
def sftp(root):
    import asyncssh

    class Login(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return password == PASSWORD

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Login,
            server_host_keys=[asyncssh.generate_private_key("ssh-ed25519")],
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(root)),
            gss_host=None,
        )

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield server.get_port()
    loop.call_soon_threadsafe(server.close)
    loop.call_soon_threadsafe(loop.stop)


@contextlib.contextmanager
def ftp(root):
    """Serve ``root``, but never answer a request for the time of "stalled"."""
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.handlers import FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()

        def ftp_MDTM(self, path):
            if not path.endswith("stalled"):
                super().ftp_MDTM(path)

    def serve():
        while not is_over.is_set():
            server.ioloop.loop(0.02, blocking=False)
        server.close_all()

    Handler.authorizer.add_user("analyst", PASSWORD, str(root), perm="elradfmw")
    server, is_over = FTPServer(("127.0.0.1", 0), Handler, IOLoop()), threading.Event()
    threading.Thread(target=serve, daemon=True).start()
    yield server.address[1]
    is_over.set()


@contextlib.contextmanager
def smtp(inbox):
    from aiosmtpd.controller import Controller

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            inbox.append(envelope)
            return "250 OK"

    server = Controller(Handler(), hostname="127.0.0.1", port=free_port(), server_hostname="localhost")
    server.start()
    yield server.port
    server.stop()
