import { Group, Radio, Stack, Text } from '@mantine/core';
import { useState } from 'react';
import { DialogButton, WriteDialog, type DialogProps } from '../components/dialog';
import { Aside, Reason, Time, Until } from '../components/text';
import {
  describeLimits,
  describeWritten,
  layerOf,
  LAYERS,
  TOTAL,
  formatCount,
  type AccountView,
  type OverrideView,
  type PlanView,
} from '../contract';
import { useSession } from '../session/session';
import { LimitEditor } from './limit-editor';
import {
  dropOverride,
  inheritedFrom,
  layersOn,
  limitsWith,
  overridesOf,
  ownerName,
  useMayEdit,
  type Target,
} from './target';

const temporaryFirst = (one: OverrideView, other: OverrideView): number =>
  LAYERS.indexOf(layerOf(one)) - LAYERS.indexOf(layerOf(other));

function DropDialog({ target, onClose }: DialogProps & { target: Target }) {
  const { pool } = target;
  // Fixed when the dialog opens, so that what it offers to remove does not change under the admin.
  const [overrides] = useState(() => overridesOf(target).toSorted(temporaryFirst));
  const hasBoth = overrides.length > 1;
  const [choice, setChoice] = useState<string>(layerOf(overrides[0]!));
  const only = LAYERS.find((layer) => layer === choice);
  const { temporary, permanent } = layersOn(target);
  const left = limitsWith(target, only && (only === 'temporary' ? permanent : temporary));

  async function drop(reason: string | undefined, ifMatch: string | undefined) {
    await dropOverride(target, { only, reason }, ifMatch);
    return only
      ? `The ${only} override on ${pool} was removed.`
      : `Both overrides on ${pool} were removed.`;
  }
  return (
    <WriteDialog
      title={
        hasBoth ? 'Remove which override?' : `Go back to the ${inheritedFrom(target)}'s value?`
      }
      action="Remove override"
      isDestructive
      about={ownerName(target)}
      holder={target}
      write={drop}
      onClose={onClose}
    >
      {hasBoth ? (
        <Radio.Group aria-label="What to remove" value={choice} onChange={setChoice}>
          <Stack gap="xs">
            {overrides.map((override) => (
              <Radio
                key={override.until}
                value={layerOf(override)}
                label={
                  <>
                    Only the {layerOf(override)} one: <OverrideTerms {...override} />
                  </>
                }
              />
            ))}
            <Radio value="both" label={`Both: go back to the ${inheritedFrom(target)}'s value`} />
          </Stack>
        </Radio.Group>
      ) : (
        <Text size="sm">
          The override: <OverrideTerms {...overrides[0]!} />.
        </Text>
      )}
      <Text size="sm">
        Without the override, it{' '}
        {left ? (
          <>
            gets <b>{describeLimits(left)}</b> in
          </>
        ) : (
          <b>cannot use</b>
        )}{' '}
        {pool === TOTAL ? 'all pools together' : `the ${pool} pool`}. This applies at once.
      </Text>
    </WriteDialog>
  );
}

export function PoolActions({ target }: { target: Target }) {
  const mayEdit = useMayEdit(target);
  const { pool, inherited } = target;
  const [override] = overridesOf(target);
  const isAvailable = inherited !== null || override?.status === 'active';
  const adminVerb = isAvailable ? 'Edit' : 'Grant';
  const verb = mayEdit ? adminVerb : 'Try';
  return (
    <Group gap="xs" justify="flex-end" wrap="nowrap" flex="none">
      {mayEdit && (
        <DialogButton
          isHidden={!override}
          size="xs"
          aria-label={`Revert ${pool}`}
          dialog={(onClose) => <DropDialog target={target} onClose={onClose} />}
        >
          Revert
        </DialogButton>
      )}
      {override?.status !== 'orphaned' && (
        <DialogButton
          size="xs"
          w={66}
          px={0}
          aria-label={`${verb} ${pool}`}
          dialog={(onClose) => <LimitEditor target={target} onClose={onClose} />}
        >
          {verb}
        </DialogButton>
      )}
    </Group>
  );
}

function OverrideStatus({ status, until, grant }: OverrideView) {
  switch (status) {
    case 'active':
      return (
        <>
          <Until at={until} />
          {grant && ', and grants the pool'}
        </>
      );
    case 'expired':
      return (
        <>
          ended <Time at={until!} style="minute" />
        </>
      );
    case 'dormant':
      return 'has no effect while the plan lacks this pool';
    case 'orphaned':
      return 'has no effect: its plan or pool is no longer in the file';
  }
}

export function OverrideTerms(override: OverrideView) {
  return (
    <>
      {describeWritten(override.limits)}, <OverrideStatus {...override} />
    </>
  );
}

export function OverrideNotes({ target }: { target: Target }) {
  const { temporary } = layersOn(target);
  return overridesOf(target).map((override) => (
    <Aside key={override.until}>
      {temporary && override !== temporary ? 'Beneath it' : 'Override'}:{' '}
      <OverrideTerms {...override} />. {override.reason && <Reason>{override.reason}</Reason>}
    </Aside>
  ));
}

const NAMED_SKILLS = 30;

function TotalName() {
  return (
    <>
      <Text size="sm" fw={700}>
        {TOTAL}
      </Text>
      <Text size="xs" c="dimmed">
        Across all pools
      </Text>
    </>
  );
}

/** The text shown for a pool that has no limits. */
export function NoLimits({ pool }: { pool: string }) {
  return (
    <Text size="sm" c="dimmed">
      {pool === TOTAL ? "Only each pool's own limits apply" : 'Not included: calls are refused'}
    </Text>
  );
}

export function PoolName({ pool }: { pool: string }) {
  const skills = useSession().gateway.skills.filter((skill) => skill.pool === pool);
  if (pool === TOTAL) return <TotalName />;
  const names = skills
    .slice(0, NAMED_SKILLS)
    .map(({ id }) => id)
    .join(', ');
  return (
    <>
      <Text size="sm" className="wrapped">
        <b>{pool}</b> pool
      </Text>
      <Text size="xs" c="dimmed" truncate title={names}>
        {skills.length > 1 && `${formatCount(skills.length)} skills: `}
        {names || 'No skill draws on it'}
      </Text>
    </>
  );
}

/**
 * The pools to list: those in the file, those that only an override still names, and `total` if it
 * could limit a call.
 */
export function usePools({ pools, overrides }: PlanView | AccountView): string[] {
  const inFile = useSession().gateway.pools;
  const named = new Set([...inFile, ...overrides.map(({ pool }) => pool)]);
  const hasTotal = named.delete(TOTAL) || pools.length > 0;
  return hasTotal ? [...named, TOTAL] : [...named];
}
