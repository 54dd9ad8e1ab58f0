from gafcnn.cli import run

run()
