import zipfile

from cellpulse.workers import task


def test_later_tasks_still_import_from_an_archive(spark, tmp_path):
    with zipfile.ZipFile(tmp_path / "shipped.zip", "w") as archive:
        for number in range(3):
            archive.writestr(f"shipped/part{number}.py", f"VALUE = {number}")
        archive.writestr("shipped/__init__.py", "")
    spark.sparkContext.addPyFile(str(tmp_path / "shipped.zip"))
    for number in range(3):

        def run(batches, name=f"shipped.part{number}"):
            return (rows + __import__(name, fromlist=["VALUE"]).VALUE for rows in batches)

        assert spark.range(1).mapInPandas(task(run), "id long").collect()[0].id == number
