"""Web Bot Auth, verified by OpenSSL's command over a signature base built here by hand."""

import hashlib
import json
import re
import subprocess
import time
import urllib.request
from base64 import b64decode, b64encode, urlsafe_b64decode, urlsafe_b64encode
from pathlib import Path

import pytest
import yaml

from tests.support.sites import redirect, rss

ED25519_KEY_PREFIX = bytes.fromhex("302a300506032b6570032100")  # RFC 8410


def verifies(folder, jwk, headers, values):
    parameters = headers["Signature-Input"].partition("=")[2]
    covered = re.match(r"\((.*?)\)", parameters)[1].split()
    lines = [f"{component}: {values[component]}" for component in covered]
    (folder / "base").write_text("\n".join([*lines, f'"@signature-params": {parameters}']))
    (folder / "key").write_bytes(ED25519_KEY_PREFIX + urlsafe_b64decode(jwk["x"] + "="))
    (folder / "signature").write_bytes(b64decode(headers["Signature"].split(":")[1]))
    command = (
        "openssl pkeyutl -verify -pubin -keyform DER -inkey key -rawin -in base -sigfile signature"
    )
    return subprocess.run(command.split(), cwd=folder, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("form", "agent"),
    [("string", '"https://www.youfeed.it"'), ("dictionary", 'sig1="https://www.youfeed.it"')],
)
def test_every_hop_is_signed_by_the_published_key(youfeed, site, tmp_path, form, agent):
    youfeed("keygen")
    assert (tmp_path / "data" / "signing-key.pem").stat().st_mode & 0o777 == 0o600
    assert "exists already" in youfeed("keygen", status=1).stderr
    site["a.test/feed.xml"] = redirect(site.url(host="b.test"))
    site["b.test/feed.xml"] = rss("a")
    service = youfeed.serve(site.url(host="a.test"), signature_form=form)

    address = re.search(r"dashboard=(\S+)", service.output())[1]
    path = ".well-known/http-message-signatures-directory"
    asked = urllib.request.Request(address + path, headers={"Host": "www.youfeed.it"})
    with urllib.request.urlopen(asked) as directory:
        body = directory.read()
    [jwk] = json.loads(body)["keys"]
    digest = f"sha-256=:{b64encode(hashlib.sha256(body).digest()).decode()}:"
    values = {'"@authority";req': "www.youfeed.it", '"content-digest"': digest}
    assert "d" not in jwk and verifies(tmp_path, jwk, directory.headers, values)
    assert 'tag="http-message-signatures-directory"' in directory.headers["Signature-Input"]

    canonical = f'{{"crv":"Ed25519","kty":"OKP","x":"{jwk["x"]}"}}'.encode()
    thumbprint = urlsafe_b64encode(hashlib.sha256(canonical).digest()).decode().rstrip("=")
    assert len(site.seen) == 4
    for request in site.seen:
        headers = request.headers
        values = dict.fromkeys(
            ['"signature-agent"', '"signature-agent";key="sig1"'], '"https://www.youfeed.it"'
        )
        assert headers["Signature-Agent"] == agent
        assert verifies(tmp_path, jwk, headers, values | {'"@authority"': headers["Host"]})
        assert not verifies(tmp_path, jwk, headers, values | {'"@authority"': "other.test"})
        given = dict(re.findall(r';(\w+)="?([^";]+)', headers["Signature-Input"]))
        assert (given["keyid"], given["tag"]) == (thumbprint, "web-bot-auth")
        assert int(given["created"]) <= time.time() < int(given["expires"])


def test_a_key_that_is_none_is_refused_by_name(youfeed, site):
    assert "YOUFEED_SIGNING_KEY" in youfeed("add", site.url(), signing_key="none", status=2).stderr


@pytest.mark.parametrize("setting", ["signature_agent", "public_url"])
def test_no_key_is_made_for_a_directory_without_https(youfeed, tmp_path, setting):
    refusal = youfeed("keygen", status=2, **{setting: "http://news.test"}).stderr
    assert "http://news.test" in refusal and "YOUFEED_SIGNATURE_AGENT" in refusal
    assert not (tmp_path / "data" / "signing-key.pem").exists()


def test_the_compose_files_containers_share_the_folder_of_the_key():
    docker = Path(__file__).parents[2] / "docker"
    folder = re.search(r"YOUFEED_DATA_DIR=(\S+)", (docker / "Dockerfile").read_text())[1]
    compose = yaml.safe_load((docker / "compose.yaml").read_text())
    assert "data" in compose["volumes"]
    for name in ("api", "worker"):
        assert f"data:{folder}" in compose["services"][name]["volumes"]
