/** A problem that the person at the terminal can fix. It is printed as it is, with no stack. */
export class UserError extends Error {}
