import { besideStandard } from './shapes.mjs';

// Each expression is evaluated for every call, and none of them takes it.
const CONDITIONS = [
  ['deny', 'has(caller.claims.groups) && "contractors" in caller.claims.groups'],
  ['deny', 'caller.plan == "trial" && !skill.readOnly'],
  ['deny', 'caller.account in ["closed-1", "closed-2", "closed-3"]'],
  ['deny', 'text.contains("BEGIN PRIVATE KEY")'],
  ['deny', 'text.matches("(?i)drop\\\\s+table")'],
  ['deny', 'has(args.path) && args.path.startsWith("/etc/")'],
  ['approve', 'skill.destructive'],
  ['approve', 'has(args.amount) && args.amount > 500'],
  ['approve', '["prod", "billing"].exists(name, has(args.target) && args.target == name)'],
  ['approve', 'size(text) > 100000'],
];

/** The standard load, with ten rules and the three named masks. */
export async function rules(stage, options) {
  const all = [
    ...CONDITIONS.map(([then, when], at) => ({ name: `rule-${at + 1}`, when, then })),
    { name: 'masks', mask: ['card', 'email', 'secret'] },
  ];
  return besideStandard(stage, options, await stage.startGateway('no_rules'), {
    rules: {
      name: 'Ten rules and three masks',
      server: await stage.startGateway('rules', { rules: all }),
      least: 0.85,
    },
  });
}
