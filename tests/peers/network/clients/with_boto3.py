"""Stores and fetches objects with odd names, by presigned URL too, and again with a key from STS."""

import gzip
import urllib.request

import boto3
from botocore.config import Config

settings = {"config": Config(signature_version="s3v4")}
s3 = boto3.client("s3", **settings)
s3.create_bucket(Bucket="things")
for name in ["plain", "a b+c/é%20~*(1).txt"]:
    s3.put_object(Bucket="things", Key=name, Body=name.encode(), Metadata={"note": "two  spaces"})
    assert s3.get_object(Bucket="things", Key=name)["Body"].read() == name.encode()
print("listed", s3.list_objects_v2(Bucket="things", Prefix="a b+")["KeyCount"])

packed = gzip.compress(b'{"access_token": "only-data-0123456789"} <SecretAccessKey>')
s3.put_object(Bucket="things", Key="packed", Body=packed, ContentEncoding="gzip")
print("unchanged", s3.get_object(Bucket="things", Key="packed")["Body"].read() == packed)

url = s3.generate_presigned_url("get_object", Params={"Bucket": "things", "Key": "plain"})
print("presigned", urllib.request.urlopen(url).read().decode())
with open("presigned", "w") as file:
    file.write(url)

role = {"RoleArn": "arn:aws:iam::000000000000:role/any", "RoleSessionName": "test"}
key = boto3.client("sts").assume_role(**role)["Credentials"]
names = {"aws_access_key_id": "AccessKeyId", "aws_secret_access_key": "SecretAccessKey", "aws_session_token": "SessionToken"}
temporary = boto3.client("s3", **settings, **{ours: key[theirs] for ours, theirs in names.items()})
print("temporary", temporary.get_object(Bucket="things", Key="plain")["Body"].read().decode())
url = temporary.generate_presigned_url("get_object", Params={"Bucket": "things", "Key": "plain"})
print("temporary and presigned", urllib.request.urlopen(url).read().decode())
with open("temporary", "w") as file:
    file.writelines(f"export {ours.upper()}='{key[theirs]}'\n" for ours, theirs in names.items())
