# docker build -t txflow .
# docker run -v ./flow.yaml:/etc/txflow/flow.yaml:ro txflow

FROM mambaorg/micromamba:2 AS micromamba

FROM gcc:16-trixie AS build
# scripts/deps takes from conda-forge what Debian lacks.
COPY --from=micromamba /bin/micromamba /usr/local/bin/
WORKDIR /source
COPY . .
RUN make package && mkdir /opt/txflow && tar -xzf build/txflow-*.tar.gz --strip-components=1 -C /opt/txflow

FROM debian:trixie-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /var/lib/txflow
COPY --from=build /opt/txflow /opt/txflow
ENV PATH=/opt/txflow/bin:$PATH
USER 65532:65532
WORKDIR /var/lib/txflow
ENTRYPOINT ["txflow"]
CMD ["run", "/etc/txflow/flow.yaml"]
