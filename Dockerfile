ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=scratch

# Go cross-compiles, so no platform needs an emulator.
FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
# grpcnotrace drops gRPC's debug pages, whose templates stop the linker from removing unused methods.
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -tags grpcnotrace \
    -ldflags "-s -w -X github.com/sluice-proxy/sluice/internal/build.version=$VERSION" \
    -o /out/ ./cmd/sluice ./examples/standin

FROM $BASE_IMAGE AS base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
ENV PATH=/usr/local/bin:/usr/bin:/bin
# A number, because Kubernetes cannot tell that a name is not root.
USER 65532:65532

# The example API: --target standin.
FROM base AS standin
COPY --from=build /out/standin /usr/local/bin/
ENTRYPOINT ["standin"]

FROM base AS sluice
COPY --from=build /out/sluice /usr/local/bin/
HEALTHCHECK --interval=10s --timeout=3s CMD ["sluice", "health"]
ENTRYPOINT ["sluice"]
CMD ["run", "/etc/sluice/policy.yaml"]
