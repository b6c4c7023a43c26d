package trace

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/sluice-proxy/sluice/internal/build"
)

// Tracer exports spans. A nil Tracer exports none, and costs nothing.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// NewTracer returns a tracer if the standard OTEL_* variables ask for one, and otherwise nil.
func NewTracer(log *slog.Logger) (*Tracer, error) {
	exporterName, protocol := os.Getenv("OTEL_TRACES_EXPORTER"), otlpSetting("PROTOCOL")
	switch {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), exporterName == "none", exporterName == "" && otlpSetting("ENDPOINT") == "":
		return nil, nil
	case exporterName != "" && exporterName != "otlp", protocol == "grpc":
		// These variables are often set for a whole cluster, so they must not stop the proxy.
		log.Warn("no spans are exported: Sluice has only the otlp exporter, over http/protobuf", "exporter", exporterName, "protocol", protocol)
		return nil, nil
	}
	warnings := rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		warnings.Do(func() { log.Warn("exporting spans failed", "error", err) })
	}))
	exporter, err := otlptracehttp.New(context.Background())
	if err != nil {
		return nil, fmt.Errorf("OpenTelemetry: %w", err)
	}
	// The environment's attributes come last, and win. A malformed one is left out.
	service, _ := resource.New(context.Background(), resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "sluice"), attribute.String("service.version", build.Version())), resource.WithFromEnv())
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service))
	return &Tracer{provider, provider.Tracer("github.com/sluice-proxy/sluice")}, nil
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

const flushTime = 2 * time.Second

// Close exports the spans that are left, unless that takes too long.
func (t *Tracer) Close() {
	if t != nil {
		ctx, cancel := context.WithTimeout(context.Background(), flushTime)
		defer cancel()
		_ = t.provider.Shutdown(ctx) // the error handler has logged it
	}
}
