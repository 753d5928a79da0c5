from setuptools import setup

setup(cffi_modules=["chares/native/build.py:builder"])
