FROM python:3.11-slim

# The CPU build of PyTorch is a tenth of the size of the default one.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY requirements-dev.txt pyproject.toml README.md LICENSE /source/
COPY airfed /source/airfed
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" --no-deps --constraint /source/requirements-dev.txt torch \
    && pip install --no-cache-dir --constraint /source/requirements-dev.txt /source \
    && rm -r /source \
    && useradd --create-home --uid 1000 airfed \
    && install -d -o airfed -m 700 /keys /keys/orchestrator /keys/emulator /keys/server /keys/device \
    && install -d -o airfed /home/airfed/results

USER airfed
WORKDIR /home/airfed
ENTRYPOINT ["airfed"]
CMD ["--help"]
