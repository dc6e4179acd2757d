from cellpulse.files import Files


def test_every_byte_is_read_back_as_it_was_written(spark, tmp_path):
    files, path = Files(spark), f"file:{tmp_path}/bytes"
    content = bytes(range(256)) + b"\\n\\\\r\r\n\\"
    files.write(path, content)
    assert files.read(path) == content
    assert files.read(path, 14) == content[:14]
    with files.open(files.one(path)) as stream:
        stream.seek(250)
        assert (stream.read(0), stream.read(3), stream.read()) == (b"", content[250:253], content[253:])
