FROM python:3.13-slim
WORKDIR /app

# The dependencies come first, so that a change to the code reuses their layer.
COPY requirements.txt .
COPY scripts/install.py scripts/
RUN python scripts/install.py --production > /tmp/production.txt \
    && pip install --no-cache-dir --require-hashes -r /tmp/production.txt
COPY . .
RUN pip install --no-cache-dir --no-deps --no-build-isolation .

RUN useradd --create-home sayso && install -d -o sayso /data
USER sayso
ENV SAYSO_APP=examples/support/app.py SAYSO_DATA=/data HOST=0.0.0.0
VOLUME /data
EXPOSE 3000
CMD ["sayso", "run"]
