// For `node --import`: makes any import of the OpenTelemetry SDK or its exporters fail.
import { register } from 'node:module';

const hooks = `export function resolve(specifier, context, next) {
  if (/^@opentelemetry.(?!api$)/.test(specifier)) throw new Error('Refused to load ' + specifier);
  return next(specifier, context);
}`;
register(`data:text/javascript,${encodeURIComponent(hooks)}`);
