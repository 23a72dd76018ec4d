FROM --platform=$BUILDPLATFORM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# docker buildx build --platform linux/amd64,linux/arm64 --build-arg VERSION=v1.2.3 .
ARG TARGETARCH
ARG VERSION=v0.0.0-dev
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -tags grpcnotrace -trimpath \
    -ldflags "-s -w -X k8s.io/component-base/version.gitVersion=$VERSION" -o /mooring ./cmd/mooring

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /mooring /bin/mooring
USER 65532:65532
ENTRYPOINT ["/bin/mooring"]
