"""S3, served by moto."""

import contextlib

from . import web

SEPTEMBER = "September: revenue rose by 4%."
CONTENTS = {
    "acme-reports": {"2026-08.txt": "August: revenue was flat.", "2026-09.txt": SEPTEMBER},
    "acme-payroll": {"pay.txt": "Salaries."},
}


@contextlib.contextmanager
def serving():
    import boto3
    from moto.server import create_backend_app

    with web.serving(create_backend_app("s3")) as site:
        owner = boto3.Session("AKIAOWNER", "made-up-owner-key", region_name="us-east-1")
        client = owner.client("s3", endpoint_url=site.url)
        for bucket, objects in CONTENTS.items():
            client.create_bucket(Bucket=bucket)
            for key, text in objects.items():
                client.put_object(Bucket=bucket, Key=key, Body=text)
        yield site


def reached(site):
    """Return the buckets that any request named."""
    return {sent.path.split("/")[1] for sent in site.requests}


def signers(site):
    """Return the access key of each request."""
    return [sent.headers["Authorization"].partition("Credential=")[2].split("/")[0] for sent in site.requests]
