"""`crossdock credentials`, and the settings that read what it writes."""

import shutil
import ssl
import stat
from contextlib import suppress
from datetime import timedelta
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
import trustme

from crossdock_chassis import bus_rights, certificates, listening
from crossdock_chassis.credentials import Credentials, read_certificate
from crossdock_chassis.dialing import MOST_AUTHORITY_BYTES, Dialer
from crossdock_chassis.settings import BadSettings, Settings
from crossdock_embedded.stack import SERVICES


def make(folder, **options):
    """Returns what it wrote."""
    made = Credentials(folder, SERVICES)
    made.make(**options)
    return {str(path.relative_to(folder)) for path in made.written}


@pytest.fixture
def folder(credentials, tmp_path):
    return shutil.copytree(credentials, tmp_path / "credentials")


def shake_hands(folder, part, name, authority=None):
    """With the checks that are the default from Python 3.13."""
    trust = ssl.create_default_context(cafile=authority or folder / "scheduler/ca.crt")
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = trust.wrap_bio(back, there, server_hostname=name)
    server = listening.load(folder / part / "tls.crt", folder / part / "tls.key").wrap_bio(there, back, True)
    for side in (client, server):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()


def test_a_folder_is_flat_and_holds_no_other_parts_secret(folder):
    holders = {}
    for path in folder.glob("*/*"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        if path.suffix not in (".pub", ".crt"):
            holders.setdefault(path.read_bytes(), []).append(path.parent.name)
    assert [sorted(each) for each in holders.values() if len(each) > 1] == [["model-registry", "s3"]] * 2
    assert {path.suffix for path in (folder / "k8s-renderer").iterdir()} == {".pub", ".crt", ".key"}
    assert (folder / "gateway/database.password").read_text() not in (
        folder / "postgres/init.sql"
    ).read_text()
    assert {path.parent.name for path in folder.glob("*/nats.password")} == set(bus_rights.SERVICES)


def test_it_keeps_what_is_there_and_mends_what_follows_from_what_it_makes(folder):
    assert make(folder) == set()
    (folder / "scheduler/nats.password").unlink()
    (folder / "gateway/gateway.key").unlink()
    renewed = {"scheduler/nats.password", "nats/users.conf", "gateway/gateway.key"}
    assert make(folder) == renewed | {f"{service}/gateway.pub" for service in SERVICES}


def test_a_certificate_passes_strict_checks_for_its_own_names_only(folder):
    make(folder, domains=["ml.svc"], public_names=["Crossdock.example.org", "192.0.2.7"])
    for name in ("gateway", "gateway.ml.svc", "localhost", "127.0.0.1", "crossdock.example.org", "192.0.2.7"):
        shake_hands(folder, "gateway", name)
    shake_hands(folder, "nats", "nats-0.nats.ml.svc")
    for name in ("gateway", "crossdock.example.org"):
        with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
            shake_hands(folder, "scheduler", name)


def test_a_certificate_that_is_due_is_renewed_with_its_names_and_its_readers(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(certificates, "LIFE", timedelta(days=89))
        make(folder, public_names=["crossdock.example.org"])
    (folder / "gateway/tls.crt").chmod(0o640)
    assert make(folder) == {f"{part}/tls.crt" for part in ("gateway", "inference-router", "s3", "grafana")}
    shake_hands(folder, "gateway", "crossdock.example.org")
    assert stat.S_IMODE((folder / "gateway/tls.crt").stat().st_mode) == 0o640
    assert "scheduler/tls.crt" in make(folder, renew=True)


def test_a_certificate_from_elsewhere_is_left_alone(folder):
    own = trustme.CA().issue_cert("crossdock.example.org")
    own.cert_chain_pems[0].write_to_path(folder / "gateway/tls.crt")
    assert "gateway/tls.crt" not in make(folder, renew=True)


def test_a_sites_own_intermediate_authority_signs_them(tmp_path):
    root, folder = trustme.CA(), tmp_path / "credentials"
    (folder / "authority").mkdir(parents=True)
    site = root.create_child_ca()
    site.cert_pem.write_to_path(folder / "authority/ca.crt")
    site.private_key_pem.write_to_path(folder / "authority/ca.key")
    root.cert_pem.write_to_path(folder / "authority/ca.crt", append=True)
    root.cert_pem.write_to_path(tmp_path / "root.crt")
    make(folder)
    shake_hands(folder, "gateway", "gateway", tmp_path / "root.crt")
    assert (
        read_certificate(folder / "gateway/tls.crt").issuer
        == read_certificate(folder / "gateway/ca.crt").subject
    )


@pytest.mark.parametrize(
    ("file", "content", "options", "said"),
    [
        (None, None, {"public_names": ["https://a.org"]}, "--public-name.*no scheme"),
        (None, None, {"domains": ["*.a"]}, "--domain"),
        (None, None, {"senders": ["a.>"]}, "--sender"),
        ("authority/ca.crt", None, {}, "copy it back"),
        ("authority/ca.key", None, {"renew": True}, "authority/ca.key: No such file"),
        ("gateway/tls.crt", "rubbish", {}, "gateway/tls.crt does not hold a certificate"),
        ("gateway/gateway.key", "rubbish", {}, "gateway.key is not an Ed25519 key"),
        ("gateway/nats.password", "\n", {}, "gateway/nats.password is empty"),
    ],
)
def test_a_mistake_is_named(folder, file, content, options, said):
    if file:
        (folder / file).write_text(content) if content else (folder / file).unlink()
    with pytest.raises(BadSettings, match=said):
        make(folder, **options)


def test_passwords_from_files_and_the_authority_join_the_urls(tmp_path):
    (tmp_path / "password").write_text("p@ss:/,w%41\n")
    settings = Settings.from_env(
        {
            "CROSSDOCK_NATS_URL": "tls://gateway@a:4222,tls://gateway@b:4222",
            "CROSSDOCK_DATABASE_URL": "postgresql://gateway@db/crossdock?sslmode=verify-full",
            "CROSSDOCK_NATS_PASSWORD_FILE": str(tmp_path / "password"),
            "CROSSDOCK_DATABASE_PASSWORD_FILE": str(tmp_path / "password"),
            "CROSSDOCK_CA_FILE": "/my keys/ca.crt",
        }
    )
    database = urlsplit(settings.database_url.get_secret_value())
    urls = [*map(urlsplit, settings.nats_url.get_secret_value().split(",")), database]
    assert [(url.hostname, unquote(url.password)) for url in urls] == [
        (host, "p@ss:/,w%41") for host in ("a", "b", "db")
    ]
    assert parse_qs(database.query)["sslrootcert"] == ["/my keys/ca.crt"]
    assert "w%41" not in repr(settings)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"NATS_PASSWORD": "hunter2", "NATS_PASSWORD_FILE": "/a"}, "not both"),
        ({"NATS_PASSWORD_FILE": "hunter2"}, "CROSSDOCK_NATS_PASSWORD_FILE: the file cannot be read"),
        ({"NATS_PASSWORD_FILE": "/dev/null"}, "must hold 1 to 65536 characters"),
        ({"NATS_PASSWORD_FILE": "/dev/zero"}, "must hold 1 to 65536 characters"),
        ({"NATS_PASSWORD": "hunter2"}, "CROSSDOCK_NATS_URL must name the user"),
        ({"TLS_CERT_FILE": "/a"}, "CROSSDOCK_TLS_KEY_FILE"),
    ],
)
def test_a_bad_setting_is_named_and_its_secret_is_not(given, said):
    environ = {f"CROSSDOCK_{name}": value for name, value in (given | {"NATS_URL": "tls://nats"}).items()}
    with pytest.raises(BadSettings, match=said) as raised:
        Settings.from_env(environ)
    assert "hunter2" not in str(raised.value)


def test_jobs_are_given_certificates_only_and_no_more_than_fits(folder, caplog):
    certificate, both = (folder / "authority/ca.crt").read_text(), folder / "both.pem"
    both.write_text((folder / "authority/ca.key").read_text() + certificate)
    assert Dialer(both).authorities() == certificate
    both.write_text(certificate * (MOST_AUTHORITY_BYTES // len(certificate) + 1))
    assert Dialer(both).authorities() is None
    assert "jobs are not given the authorities" in caplog.text
