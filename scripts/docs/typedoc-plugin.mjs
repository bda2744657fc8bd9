// Makes the methods that both APIs share read as if each API had declared its own.
import {
  Comment,
  Converter,
  DeclarationReflection,
  ReflectionFlag,
  ReflectionKind,
  ReflectionType,
  UnionType,
  TypeScript as ts,
  IntrinsicType,
} from 'typedoc';

const AFTER_SORTING = -1000;

export function load({ converter }) {
  converter.on(Converter.EVENT_CREATE_SIGNATURE, (context, reflection, declaration, signature) => {
    reflection.parameters?.forEach((parameter, index) => {
      const symbol = signature?.parameters[index];
      const declared = symbol?.valueDeclaration?.type;
      if (declared === undefined) return;
      if (declared.typeName?.getText() === 'SelectArguments') {
        showSelectArguments(context, parameter, declared);
      } else if (reflection.parent.kindOf(ReflectionKind.Method)) {
        showKeywords(context, parameter, symbol, declared);
      }
    });
  });
  // A method's other name, declared as `Class['method']`, does not repeat the overloads.
  converter.on(Converter.EVENT_CREATE_DECLARATION, (context, reflection) => {
    const declared = context.getSymbolFromReflection(reflection)?.valueDeclaration?.type;
    if (!declared?.indexType?.literal || !reflection.type?.declaration?.signatures) return;
    context.project.removeTypeReflections(reflection.type);
    reflection.type = new IntrinsicType(`typeof ${declared.indexType.literal.text}`);
  });
  converter.on(
    Converter.EVENT_RESOLVE_END,
    ({ project }) => {
      const accessors = project.getReflectionsByKind(ReflectionKind.Accessor);
      for (const { getSignature, setSignature } of accessors) {
        if (setSignature) setSignature.comment ??= getSignature?.comment?.clone();
      }
      // Keywords stand in pika's order, and not by the alphabet.
      for (const { children } of project.getReflectionsByKind(ReflectionKind.TypeLiteral)) {
        children?.sort((a, b) => a.id - b.id);
      }
    },
    AFTER_SORTING,
  );
}

/** Matches the declared type of a parameter that takes a call's keywords. */
const KEYWORDS = /Keywords(After)?\b/;

/**
 * Replaces the types that add up to a call's keywords. The first overload lists the keywords
 * themselves, and the others only say where they go.
 */
function showKeywords(context, parameter, symbol, declared) {
  const members = ts.isUnionTypeNode(declared) ? declared.types : [declared];
  const others = members.filter((member) => !KEYWORDS.test(member.getText()));
  if (others.length === members.length || /^ByOrder</.test(declared.getText())) return;
  const isFirstOverload = parameter.parent === parameter.parent.parent.signatures[0];
  const keywords = isFirstOverload
    ? listKeywords(context, parameter, context.checker.getTypeOfSymbol(symbol))
    : new IntrinsicType('keywords');
  const types = others.map((member) => context.converter.convertType(context, member));
  parameter.type = withoutUndefined(new UnionType([...types, keywords]));
}

/** Shows the keywords, in place of a tuple for each way of passing some of them by position. */
function showSelectArguments(context, parameter, { typeArguments: [all, order] }) {
  const names = order.elements.map(({ literal }) => literal.text).join(', ');
  parameter.name = 'keywords';
  parameter.setFlag(ReflectionFlag.Rest, false);
  parameter.type = listKeywords(context, parameter, context.checker.getTypeFromTypeNode(all));
  parameter.comment = new Comment([{ kind: 'text', text: `Or by position: ${names}.` }]);
}

function listKeywords(context, parameter, type) {
  const { checker, converter, project } = context;
  const list = new DeclarationReflection('__type', ReflectionKind.TypeLiteral, parameter);
  project.registerReflection(list);

  for (const keyword of keywordsOf(checker, checker.getNonNullableType(type))) {
    const property = new DeclarationReflection(keyword.name, ReflectionKind.Property, list);
    project.registerReflection(property);
    list.addChild(property);
    property.setFlag(ReflectionFlag.Optional, Boolean(keyword.flags & ts.SymbolFlags.Optional));
    property.type = withoutUndefined(
      converter.convertType(context, checker.getTypeOfSymbol(keyword)),
    );
    const documented = keyword.declarations?.find(
      (declaration) => declaration.jsDoc && !declaration.getFullText().includes('@hidden'),
    );
    if (documented) property.comment = context.getNodeComment(documented, false);
  }
  return new ReflectionType(list);
}

/** A union stands for a keyword's old and new names. Each name is listed, with the type it takes. */
function keywordsOf(checker, type) {
  const isObject = ({ flags }) => flags & (ts.TypeFlags.Object | ts.TypeFlags.Intersection);
  const objects = (type.isUnion() ? type.types : [type]).filter(isObject);
  const variants = objects.map((one) => one.getProperties());
  const isRuledOut = (keyword) => checker.getTypeOfSymbol(keyword).flags & ts.TypeFlags.Undefined;
  const usable = variants.flat().filter((keyword) => !isRuledOut(keyword));
  const names = new Set(usable.map(({ name }) => name));
  return [...names].map(
    (name) => type.getProperty(name) ?? usable.find((one) => one.name === name),
  );
}

function withoutUndefined(type) {
  if (type.type !== 'union') return type;
  type.types = type.types.filter(({ name }) => name !== 'undefined');
  return type.types.length === 1 ? type.types[0] : type;
}
