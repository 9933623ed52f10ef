import {
  Anchor,
  ColorSwatch,
  getThemeColor,
  Group,
  Text,
  useMantineTheme,
  VisuallyHidden,
} from '@mantine/core';
import type { PropsWithChildren, ReactNode } from 'react';
import { Link } from 'react-router';
import { visible } from '../contract';
import { linkTo } from '../links';
import type { Look } from '../outcomes';
import { formatTime, useZone, usualStyle, type TimeStyle } from '../time';

/** An untrusted id or name. It is cut to one line unless `whole` is set. */
export function Name({ children, whole }: { children: string; whole?: boolean }) {
  const shown = visible(children);
  return (
    <bdi className={whole ? 'wrapped' : 'one-line'} title={whole ? undefined : shown}>
      {shown}
    </bdi>
  );
}

export function TextLink({ to, children }: PropsWithChildren<{ to: string }>) {
  return (
    <Anchor component={Link} to={to}>
      {children}
    </Anchor>
  );
}

export function AccountLink({ id, whole }: { id: string; whole?: boolean }) {
  return (
    <Anchor component={Link} to={linkTo.account(id)} className={whole ? undefined : 'one-line'}>
      <Name whole={whole}>{id}</Name>
    </Anchor>
  );
}

/** A second, quieter line. */
export function Aside({ children }: PropsWithChildren) {
  return (
    <Text component="div" size="xs" c="dimmed" className="wrapped">
      {children}
    </Text>
  );
}

/** Text that an operator wrote, such as the reason for a change. */
export function Reason({ children }: { children: string }) {
  return (
    <q>
      <bdi>{children}</bdi>
    </q>
  );
}

export function Time({ at, style = usualStyle(at) }: { at: string; style?: TimeStyle }) {
  const { zone } = useZone();
  return (
    <time dateTime={at} title={at} className={style === 'recent' ? 'nowrap' : undefined}>
      {formatTime(at, zone, style)}
    </time>
  );
}

export function Until({ at }: { at: string | null }) {
  if (at === null) return 'with no end';
  return (
    <>
      until <Time at={at} style="minute" />
    </>
  );
}

export function Became({ from, to }: { from: ReactNode; to: ReactNode }) {
  return (
    <>
      {from} <span aria-hidden>→</span>
      <VisuallyHidden> became</VisuallyHidden> <b>{to}</b>
    </>
  );
}

export function Status({ label, color }: Look) {
  const fill = getThemeColor(color, useMantineTheme());
  return (
    <Group gap={7} wrap="nowrap" className="nowrap">
      <ColorSwatch color={fill} size={9} withShadow={false} />
      {label}
    </Group>
  );
}
