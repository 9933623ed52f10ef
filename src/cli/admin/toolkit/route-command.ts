// Makes a command out of one of ROUTES. The route's schemas decide what each flag accepts, and
// whether the command takes --reason, --if-match and a time range.

import { Argument, Option, type Command } from 'commander';
import { z } from 'zod';
import type { AdminClient, Query, Reply } from '../../../contract/client.js';
import { ROUTES, type Route, type RouteName } from '../../../contract/schemas/index.js';
import { advise, printJson } from '../../terminal.js';
import { connect } from './client.js';
import type { AdminCommand, CommandHelp } from './command.js';
import { IF_MATCH, REASON, several, single, TIME_RANGE, type ChangeOptions } from './options.js';
import { readRange } from './times.js';

/** What a command sends: the route's body if it has one, and otherwise its query. */
export type Fields<Name extends RouteName> = (typeof ROUTES)[Name] extends { body: infer Body }
  ? NonNullable<z.input<Body>>
  : Query<Name>;

/** `read` turns the typed text into the field's value. An Option or Argument is used as it is. */
type Flag = [syntax: string, help: string, read?: (written: string) => unknown] | Option | Argument;

/** The flag that sets each field. */
export type Flags<Name extends RouteName> = Partial<Record<keyof Fields<Name>, Flag>>;

/** The type of a field's values, beneath `optional`, `nullable`, defaults and transforms. */
export function baseType(schema: z.core.$ZodType): z.core.$ZodType {
  if (schema instanceof z.ZodPipe) {
    return baseType(schema.out instanceof z.ZodTransform ? schema.in : schema.out);
  }
  const { innerType } = (schema as z.ZodType).def as { innerType?: z.ZodType };
  return innerType ? baseType(innerType) : schema;
}

function commaList(written: string, earlier: string[] = []): string[] {
  return [...earlier, ...written.split(',').flatMap((item) => item.trim() || [])];
}

function optionFor(field: z.ZodType, syntax: string, help: string, isFilter: boolean): Option {
  const type = baseType(field);
  const option = new Option(syntax, help).makeOptionMandatory(!field.safeParse(undefined).success);
  if (option.isBoolean()) return option;
  if (type instanceof z.ZodBoolean) return option.choices(['true', 'false']);
  if (type instanceof z.ZodEnum) return option.choices(type.options as string[]);
  if (type instanceof z.ZodArray) {
    if (!(type.element instanceof z.ZodEnum)) return option.argParser(commaList);
    return several(syntax, help, type.element.options as string[]);
  }
  return isFilter ? single(syntax, help) : option;
}

function valueOf(input: Option | Argument, command: Command): unknown {
  if (input instanceof Option) return command.getOptionValue(input.attributeName());
  return command.processedArgs[command.registeredArguments.indexOf(input)];
}

/** A command's inputs for a route, and the function that reads the route's fields from them. */
export function routeInputs<Name extends RouteName>(name: Name, flags: Flags<Name> = {}) {
  const route: Route = ROUTES[name];
  const { shape } = baseType(route.body ?? route.query) as z.ZodObject<Record<string, z.ZodType>>;
  const isRead = route.method === 'GET';
  const hasRange = 'from' in shape && 'to' in shape;
  const all = { ...flags, ...('reason' in shape && { reason: REASON }) } as Record<string, Flag>;
  const bindings = Object.entries(all).map(([field, flag]) => {
    if (!Array.isArray(flag)) return { field, input: flag };
    const [syntax, help, read] = flag;
    return { field, input: optionFor(shape[field]!, syntax, help, isRead), read };
  });
  const inputs = [
    ...(hasRange ? TIME_RANGE : []),
    ...bindings.map(({ input }) => input),
    ...(route.isTagged && !isRead ? [IF_MATCH] : []),
  ];
  const readFields = (command: Command) => {
    const fields = bindings.map(({ field, input, read }) => {
      const value = valueOf(input, command);
      return [field, read && typeof value === 'string' ? read(value) : value];
    });
    return {
      ...Object.fromEntries(fields),
      ...(hasRange && readRange(command.opts())),
    } as Fields<Name>;
  };
  return { inputs, readFields };
}

interface RouteCommand<Name extends RouteName> extends CommandHelp {
  /** The arguments in `usage` fill the parameters of its path, in order. */
  route: Name;
  flags?: Flags<Name>;
  /** Fields that the command always sends. */
  fixed?: Fields<Name>;
  /** Turns a typed argument into the id that goes in the path. */
  readId?: (written: string) => string;
  /** Prints the reply, unless --json is given. */
  show: (reply: Reply<Name>, api: AdminClient) => void | Promise<void>;
  /** Sentences for stderr, which are printed with --json too. */
  warnings?: (reply: Reply<Name>) => string[];
}

/** A command that makes one request and prints its reply. */
export function routeCommand<Name extends RouteName>(spec: RouteCommand<Name>): AdminCommand {
  const { path, body }: Route = ROUTES[spec.route];
  const { inputs, readFields } = routeInputs(spec.route, spec.flags);
  const { readId = (id: string) => id } = spec;
  async function run(this: Command): Promise<void> {
    const options = this.opts<ChangeOptions>();
    const names = path.match(/(?<=\{)\w+/g) ?? [];
    const request = {
      params: Object.fromEntries(
        names.map((name, index) => [name, readId(String(this.processedArgs[index]))]),
      ),
      [body ? 'body' : 'query']: Object.assign({}, readFields(this), spec.fixed),
      ifMatch: options.ifMatch,
    };
    const api = connect(options);
    const reply = await api.call(spec.route, request as object);
    if (options.json) printJson(reply);
    else await spec.show(reply, api);
    advise(...(spec.warnings?.(reply) ?? []));
  }
  return { ...spec, inputs, run };
}
