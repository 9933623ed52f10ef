// A rule's `when`: an expression in CEL, which is checked and planned once, when the file loads.

import { isCelError, parse, plan, type CelInput } from '@bufbuild/cel';
import {
  allowanceOf,
  compilePattern,
  environment,
  HAS,
  IN_TIME,
  spendFrom,
  type Allowance,
} from './operators.js';
import { toCel } from './values.js';

type Expr = ReturnType<typeof parse>['expr'];
type Call = Extract<Expr['exprKind'], { case: 'callExpr' }>['value'];

/** The variables, each with its fields. Those of `args` are the caller's to choose. */
const VARIABLES = new Map([
  ['caller', ['account', 'subject', 'client', 'plan', 'claims']],
  ['skill', ['id', 'service', 'readOnly', 'destructive']],
  ['args', undefined],
  ['text', []],
]);
const TYPES = /^(bool|bytes|double|int|list|map|null_type|string|type|uint)$/;
const OPERATOR = /^[_!@-]/;

export type CelVariables = Record<string, CelInput>;

// The input for type checks. It leaves out arguments and claims, whose types are not known yet.
const SAMPLE_CALL: CelVariables = {
  caller: toCel({ account: '', subject: '', client: '', plan: '', claims: {} }),
  skill: toCel({ id: '', service: '', readOnly: false, destructive: false }),
  args: toCel({}),
  text: '',
};
const SAMPLE_MS = 100;
const WRONG_TYPES = /no matching overload|the types differ/;

class ConditionError extends Error {}

/** The variable and fields that an expression such as `a.b["c"]` names. Undefined for any other. */
function pathOf({ exprKind: { case: kind, value } }: Expr): string[] | undefined {
  if (kind === 'identExpr') return [value.name];
  const extended = (operand?: Expr, field?: string) => {
    const start = operand && pathOf(operand);
    return start && field !== undefined ? [...start, field] : undefined;
  };
  if (kind === 'selectExpr') return extended(value.operand, value.field);
  if (kind !== 'callExpr' || value.function !== '_[_]') return undefined;
  return extended(value.args[0], textIn(value.args[1]));
}

function textIn(expr?: Expr): string | undefined {
  const constant = expr?.exprKind.case === 'constExpr' && expr.exprKind.value.constantKind;
  return constant && constant.case === 'stringValue' ? constant.value : undefined;
}

function checkPath([variable = '', field, deeper]: string[]): void {
  if (!VARIABLES.has(variable)) {
    const known = [...VARIABLES.keys()].join(', ');
    throw new ConditionError(`unknown variable ${variable}; expected one of ${known}`);
  }
  const fields = VARIABLES.get(variable);
  if (!fields || field === undefined) return;
  if (!fields.includes(field)) {
    const known = fields.length > 0 ? `expected one of ${fields.join(', ')}` : 'it is a string';
    throw new ConditionError(`${variable} has no field ${field}; ${known}`);
  }
  if (deeper !== undefined && field !== 'claims') {
    throw new ConditionError(`${variable}.${field} has no field ${deeper}`);
  }
}

function checkCall({ function: name, target, args }: Call): void {
  if (OPERATOR.test(name)) return;
  const overloads = [...(environment.funcs.find(name) ?? [])];
  if (overloads.length === 0) throw new ConditionError(`unknown function ${name}`);
  if (
    !overloads.some((each) => !each.target === !target && each.arguments.length === args.length)
  ) {
    throw new ConditionError(`${name} cannot be called so; expected ${overloads[0]!.id}`);
  }
  const pattern = name === 'matches' ? textIn(args[0]) : undefined;
  if (pattern !== undefined) compilePattern(pattern);
}

function callOf(name: string, ...args: Expr[]): Expr['exprKind'] {
  return { case: 'callExpr', value: { $typeName: 'cel.expr.Expr.Call', function: name, args } };
}

function replaceHas(expr: Expr): void {
  const { case: kind, value } = expr.exprKind;
  if (kind !== 'selectExpr' || !value.testOnly) return;
  expr.exprKind = callOf(HAS, value.operand!, parse(JSON.stringify(value.field)).expr);
}

export class Condition {
  /** It has no loop and calls no function, so it is quick on a request of any size. */
  isSimple = true;
  readonly readsArgs: boolean;
  readonly readsText: boolean;
  /** It reads `args` or `text`. */
  readonly readsContent: boolean;
  private readonly paths: string[][] = [];
  private readonly run: ReturnType<typeof plan>;

  /** Throws an Error that says what is wrong with the expression. */
  constructor(readonly source: string) {
    const expr = parse(source).expr;
    this.visit(expr, []);
    this.readsArgs = this.reads('args');
    this.readsText = this.reads('text');
    this.readsContent = this.readsArgs || this.readsText;
    this.run = plan(environment, expr);
  }

  /** Throws if a sample call shows a type error, which would make the rule match every call. */
  checkTypes(): void {
    spendFrom(allowanceOf(SAMPLE_MS));
    const result = this.run(SAMPLE_CALL);
    if (isCelError(result)) {
      if (WRONG_TYPES.test(result.message)) throw new ConditionError(result.message);
    } else if (typeof result !== 'boolean') throw new ConditionError('it is not true or false');
  }

  /** Whether it may read this variable, or this field of one. */
  reads(...path: string[]): boolean {
    return this.paths.some((read) => path.every((step, at) => (read[at] ?? step) === step));
  }

  /** The claims that it reads. It is `all` if it reads some without naming them. */
  get claims(): string[] | 'all' {
    const names = this.paths
      .filter(([variable, field = 'claims']) => variable === 'caller' && field === 'claims')
      .map((path) => path[2]);
    return names.every((name) => name !== undefined) ? names : 'all';
  }

  /** Fails closed: any result but false counts as true. Undefined if the allowance runs out. */
  holds(variables: CelVariables, allowance: Allowance): boolean | undefined {
    spendFrom(allowance);
    const result = this.run(variables);
    return allowance.hasRunOut ? undefined : result !== false;
  }

  /** Checks the names in an expression, notes what it reads, and makes its loops watch the clock. */
  private visit(expr: Expr | undefined, bound: string[]): void {
    if (!expr) return;
    const path = pathOf(expr);
    replaceHas(expr);
    if (path) {
      if (bound.includes(path[0]!) || TYPES.test(path.join('.'))) return;
      checkPath(path);
      this.paths.push(path);
      return;
    }
    const { case: kind, value } = expr.exprKind;
    const visitAll = (children: (Expr | undefined)[], names = bound): void =>
      children.forEach((child) => this.visit(child, names));
    if (kind === 'selectExpr') visitAll([value.operand]);
    if (kind === 'listExpr') visitAll(value.elements);
    if (kind === 'structExpr') {
      if (value.messageName) throw new ConditionError(`unknown type ${value.messageName}`);
      for (const { keyKind, value: item } of value.entries) {
        visitAll([keyKind.case === 'mapKey' ? keyKind.value : undefined, item]);
      }
    }
    if (kind === 'callExpr') {
      checkCall(value);
      this.isSimple &&= OPERATOR.test(value.function);
      visitAll([value.target, ...value.args]);
    }
    if (kind === 'comprehensionExpr') {
      const { iterRange, accuInit, loopCondition, loopStep, result, iterVar, accuVar } = value;
      visitAll([iterRange, accuInit]);
      visitAll([loopCondition, loopStep, result], [...bound, iterVar, accuVar]);
      value.loopCondition = { ...expr, exprKind: callOf(IN_TIME, loopCondition!) };
      this.isSimple = false;
    }
  }
}
