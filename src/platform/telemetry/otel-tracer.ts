import {
  defaultTextMapGetter,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
  type Span,
} from '@opentelemetry/api';
import { setGlobalErrorHandler, W3CTraceContextPropagator } from '@opentelemetry/core';
import { OTLPTraceExporter as JsonExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import { detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import {
  BasicTracerProvider,
  BatchSpanProcessor,
  ConsoleSpanExporter,
} from '@opentelemetry/sdk-trace-base';
import type { TraceExport } from '../environment.js';
import { VERSION } from '../version.js';
import { describeError, type Log } from './log.js';
import type { CallTrace, Tracer } from './tracer.js';

const EXPORTERS = {
  'http/protobuf': ProtobufExporter,
  'http/json': JsonExporter,
  console: ConsoleSpanExporter,
};

/** The SDK reads the endpoint, headers, sampler and batch sizes from OTEL_* itself. */
export class OtelTracer implements Tracer {
  private readonly provider: BasicTracerProvider;
  private readonly propagator = new W3CTraceContextPropagator();

  constructor(exporter: TraceExport, log: Log) {
    // By default the SDK drops a failed batch silently.
    setGlobalErrorHandler((error) => log.warn(describeError(error), 'spans were not exported'));
    const ours = resourceFromAttributes({ 'service.name': 'ostiary', 'service.version': VERSION });
    this.provider = new BasicTracerProvider({
      resource: ours.merge(detectResources({ detectors: [envDetector] })),
      spanProcessors: [new BatchSpanProcessor(new EXPORTERS[exporter]())],
    });
  }

  startCall(skill: string, taskId: string, traceparent: string | undefined): CallTrace {
    const tracer = this.provider.getTracer('ostiary');
    const parent = this.propagator.extract(ROOT_CONTEXT, { traceparent }, defaultTextMapGetter);
    const call = tracer.startSpan(`call ${skill}`, { kind: SpanKind.SERVER }, parent);
    let request: Span | undefined;
    return {
      startSkill() {
        const context = trace.setSpan(parent, call);
        request = tracer.startSpan(`skill ${skill}`, { kind: SpanKind.CLIENT }, context);
        call.setAttribute('ostiary.task_id', taskId);
        const { traceId, spanId, traceFlags } = request.spanContext();
        return `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, '0')}`;
      },
      endSkill: () => request?.end(),
      end(attributes) {
        for (const [name, value] of Object.entries(attributes)) {
          call.setAttribute(`ostiary.${name}`, value);
        }
        if (['failed', 'unavailable', 'cut_short', 'error'].includes(attributes.outcome)) {
          call.setStatus({ code: SpanStatusCode.ERROR });
        }
        call.end();
      },
    };
  }

  close(): Promise<void> {
    return this.provider.shutdown();
  }
}
